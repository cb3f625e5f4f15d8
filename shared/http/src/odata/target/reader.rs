//! Reads an entity set back, with the fields and the lines that a route writes.

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::{self, Removal, Route};
use serde_json::Value;

use super::schema::Schema;
use super::shown::Presenter;
use super::{ODataTarget, etag, forms, lacks_key};
use crate::odata::{AlternateEntity, ODataSource, envelope};
use crate::{Fault, HeldRecord, Listing, Opening, Outgoing, Reply, Result, Source, TargetReader, refused, urls};

/// The member that is added to a record which was read in an [`AlternateEntity`]. It has the id that links have.
const LINKED_AS: &str = "@erpsync.id";

pub(in crate::odata) struct ODataReader {
    target: ODataTarget,
    listing: Arc<ODataSource>,
    expand: Vec<String>,
}

impl ODataReader {
    pub(in crate::odata) async fn open(target: ODataTarget, opening: Opening<'_>) -> Result<Self> {
        let schema = target.schema().await?;
        let (select, expand) = selection(&target, &schema, opening.route);
        let source = config::Source {
            entity: Some(target.entity.clone()),
            key: schema.named_key().unwrap_or_default().to_vec(),
            expand: expand.clone(),
            ..config::Source::default()
        };
        let zone = opening.context.connection.zone();
        let listing = ODataSource::new(target.service.clone(), &source, opening.partition, zone)?.selecting(select);
        Ok(Self { target, listing: Arc::new(listing), expand })
    }

    fn schema(&self) -> Result<Schema<'_>, String> {
        let ODataTarget { service, entity, .. } = &self.target;
        Schema::with(service, service.known_metadata(), entity).map_err(|error| error.message)
    }

    /// It selects nothing, since some systems derive the ETag from the fields that are selected.
    async fn in_own_entity(&self, id: &Value) -> Result<Option<HeldRecord>> {
        let (target, schema) = (&self.target, self.target.schema().await?);
        let Ok(path) = schema.address(id) else { return Ok(None) };
        let mut call = target.get(&path);
        if !self.expand.is_empty() {
            urls::set_param(&mut call.url, "$expand", &self.expand.join(","));
        }
        let reply = match target.unless_gone(id, target.client().send(call).await?).await {
            Err(error) if error.fault == Fault::NotFound => return Ok(None),
            reply => reply?.success()?,
        };
        let row = self.record_in(&schema, &reply)?.to_string().into();
        let etag = etag(&reply).filter(|_| schema.takes_if_match());
        let mut listing = Listing { rows: vec![row], ..Listing::empty(reply) };
        envelope::refuse_partial_rows(&listing)?;
        Ok(listing.rows.pop().map(|row| HeldRecord { row, etag }))
    }

    async fn in_alternate(&self, alternate: &AlternateEntity, id: &Value) -> Result<Option<HeldRecord>> {
        let schema = Schema::of(&self.target.service, alternate.entity).await?;
        let Some(key) = alternate.key_in(id) else { return Ok(None) };
        let reply = self.target.client().send(self.target.get(&schema.address(&key.into())?)).await?;
        if reply.is_gone() {
            return Ok(None);
        }
        let mut record = self.record_in(&schema, &reply.success()?)?;
        if let Some((own, other)) = alternate.renamed {
            record[own] = record[other].clone();
        }
        record[LINKED_AS] = id.clone();
        Ok(Some(HeldRecord { row: record.to_string().into(), etag: None }))
    }

    fn record_in(&self, schema: &Schema, reply: &Reply) -> Result<Value> {
        let record = forms(reply)?.into_iter().next().filter(|record| schema.id_of(record).is_some());
        let record = record.ok_or_else(|| lacks_key(schema, reply, "the answer"))?;
        let checked = self.target.service.dialect.check_written(&Value::Null, &record);
        checked.map_err(|(fault, cause)| reply.error(fault, cause))?;
        Ok(record)
    }

    async fn by_id(&self, id: &Value) -> Result<Option<HeldRecord>> {
        match self.target.alternate().filter(|alternate| alternate.key_in(id).is_some()) {
            Some(alternate) => self.in_alternate(&alternate, id).await,
            None => self.in_own_entity(id).await,
        }
    }

    /// The id of the only record that `match` finds.
    async fn found(&self, record: Outgoing<'_>) -> Result<Option<Value>> {
        if self.target.matches.is_empty() {
            return Ok(None);
        }
        let mut found = self.target.look_up(record).await?;
        match found.len() {
            0 | 1 => Ok(found.pop().and_then(|only| only.id)),
            _ => Err(refused(format!("several records have this `match` ({})", self.target.matches.join(", ")))),
        }
    }
}

#[async_trait]
impl TargetReader for ODataReader {
    fn listing(&self) -> Option<Arc<dyn Source>> {
        Some(self.listing.clone())
    }

    fn gets(&self) -> bool {
        true
    }

    /// A document may have moved on since it was linked: from a draft to its own entity, or from that to an invoice.
    async fn get(&self, record: Outgoing<'_>) -> Result<Option<HeldRecord>> {
        let Some(id) = record.id else {
            let Some(id) = self.found(record).await? else { return Ok(None) };
            return self.by_id(&id).await;
        };
        let has_match = self.target.matches.iter().all(|field| !record.payload[field].is_null());
        let Some(alternate) = self.target.alternate().filter(|_| has_match) else { return self.by_id(id).await };
        if alternate.key_in(id).is_some() {
            return self.by_id(self.found(record).await?.as_ref().unwrap_or(id)).await;
        }
        if let Some(held) = self.in_own_entity(id).await? {
            return Ok(Some(held));
        }
        match self.found(record).await? {
            Some(moved) => self.in_alternate(&alternate, &moved).await,
            None => Ok(None),
        }
    }

    fn id_of(&self, row: &Value) -> Result<Value, String> {
        let schema = self.schema()?;
        let id = row.get(LINKED_AS).cloned().or_else(|| schema.id_of(row));
        id.ok_or_else(|| format!("a record does not name its key ({}); select it in `fields`", schema.key.join(", ")))
    }

    fn as_payload(&self, row: &Value, payload: &Value) -> Result<Value, String> {
        let ODataTarget { service, entity, .. } = &self.target;
        let mut shown = Presenter { service, entity }.record(row, payload)?;
        if let (Some(shown), Some(sent), Some(_)) = (shown.as_object_mut(), payload.as_object(), row.get(LINKED_AS)) {
            // The other entity has fields and lines of its own, which say nothing of these.
            shown.extend(sent.clone().into_iter().filter(|(field, _)| row.get(field).is_none()));
        }
        Ok(shown)
    }
}

/// What a list is asked to select, where nothing means all, and to expand.
fn selection(target: &ODataTarget, schema: &Schema, route: &Route) -> (Vec<String>, Vec<String>) {
    let (service, entity) = (&target.service, target.entity.as_str());
    let mapped = route.map.as_ref().and_then(Value::as_object).filter(|map| !map.contains_key("$each"));
    let mut written: Vec<(&str, &Value)> = match mapped {
        Some(map) => map.iter().map(|(field, shape)| (field.as_str(), shape)).collect(),
        None => {
            route.source.expand.iter().filter_map(|it| Some((it.split(['/', '(']).next()?, &Value::Null))).collect()
        }
    };
    for removal in route.target.iter().flat_map(|target| [&target.on_delete, &target.on_unreleased]) {
        if let Removal::Set(fields) = removal {
            written.extend(fields.keys().map(|field| (field.as_str(), &Value::Null)));
        }
    }
    let (mut select, mut expand) = (schema.named_key().unwrap_or_default().to_vec(), Vec::new());
    let mut is_certain = mapped.is_some();
    for (field, shape) in written.into_iter().filter(|(field, _)| !field.contains('@')) {
        let expansion = match service.known_metadata() {
            Some(metadata) => metadata.expansion(entity, field, shape),
            None => service.dialect.is_navigation(field, shape).then(|| field.to_owned()),
        };
        match expansion {
            Some(expansion) if !expand.contains(&expansion) => expand.push(expansion),
            None if !select.iter().any(|selected| selected == field) => {
                is_certain &= schema.declares(field) || service.capabilities.demands_select;
                select.push(field.to_owned());
            }
            _ => {}
        }
    }
    match (is_certain, service.capabilities.demands_select) {
        (true, _) => (select, expand),
        (false, true) => (vec!["*".into()], expand),
        (false, false) => (Vec::new(), expand),
    }
}
