//! Finds a record in the target by its `match` fields: in its own entity, or in an [`AlternateEntity`].

use erpsync_config::Reads;
use serde_json::Value;

use super::schema::Schema;
use super::{ODataTarget, lacks_key};
use crate::odata::AlternateEntity;
use crate::{Call, Fault, Outgoing, RefusalReason, RemoteError, Reply, Result, TargetRecord, json, refused};

/// Two matches are too many already. It also bounds the pages of one look-up.
const MOST_MATCHES: usize = 10;

/// The records of `entity` that have these values in these fields.
struct MatchQuery<'a> {
    entity: &'a str,
    fields: Vec<String>,
    values: Value,
    condition: Option<String>,
}

impl ODataTarget {
    pub(super) async fn look_up(&self, record: Outgoing<'_>) -> Result<Vec<TargetRecord>> {
        let mut wanted = self.wanted(record)?;
        let found = self.matches_of(&wanted, record).await?;
        let Some(alternate) = self.alternate().filter(|_| found.is_empty()) else { return Ok(found) };
        if let Some((own, other)) = alternate.renamed {
            wanted.fields.iter_mut().filter(|field| *field == own).for_each(|field| *field = other.to_owned());
            wanted.values[other] = wanted.values[own].clone();
        }
        let wanted = MatchQuery { entity: alternate.entity, condition: alternate.condition.clone(), ..wanted };
        let found = self.matches_of(&wanted, record).await?;
        Ok(found.into_iter().map(|held| TargetRecord { id: held.id.map(|id| alternate.id(&id)), ..held }).collect())
    }

    /// A document that was a draft when it was linked may have been approved since.
    pub(super) async fn id_in_own_entity(&self, id: &Value, record: Outgoing<'_>) -> Result<Value> {
        let Some(alternate) = self.alternate().filter(|alternate| alternate.key_in(id).is_some()) else {
            return Ok(id.clone());
        };
        match &self.matches_of(&self.wanted(record)?, record).await?[..] {
            [TargetRecord { id: Some(id), .. }] => Ok(id.clone()),
            _ => Err(refused(format!("not sent, since the document {}: {}", alternate.state, json::plain(id)))),
        }
    }

    /// A system may store a create as a draft that awaits approval. Only `Location` shows that, even with a 404.
    pub(super) async fn created_in_alternate(&self, reply: &Reply, record: Outgoing<'_>) -> Result<Option<Value>> {
        let Some((alternate, location)) = self.alternate().zip(reply.header("location")) else { return Ok(None) };
        let id = Schema::of(&self.service, alternate.entity).await?.id_in_url(location).map(|id| alternate.id(&id));
        if id.is_none() || self.batcher.is_none() || reply.status.is_success() {
            return Ok(id);
        }
        // A change set that ends in an error may have been rolled back, and the draft with it.
        let found = self.look_up(record).await.map_err(|error| RemoteError { may_have_applied: true, ..error })?;
        Ok(id.filter(|_| !found.is_empty()))
    }

    pub(super) async fn still_has(&self, id: &Value) -> Result<bool> {
        let schema = self.schema().await?;
        if schema.named_key().is_none() {
            self.service.shows_a_row(&self.entity).await?;
            let reply = self.client().send(self.get(&schema.address(id)?)).await?;
            return if reply.is_gone() { Ok(false) } else { reply.success().map(|_| true) };
        }
        let filter = self.service.filter(&self.entity, vec![schema.has_id(id)?]);
        let url = self.service.url(&self.entity, &[("$filter", &filter), ("$select", &schema.key.join(","))]);
        Ok(!self.service.list(url).await?.0.is_empty())
    }

    pub(super) fn alternate(&self) -> Option<AlternateEntity> {
        self.service.dialect.alternate(&self.entity)
    }

    fn wanted(&self, record: Outgoing<'_>) -> Result<MatchQuery<'_>> {
        let fields = self.matches.clone();
        // Without its reference, an order would match any other order of that customer which has none.
        let is_blank = |field: &&String| {
            record.payload[field].as_str().map_or(record.payload[field].is_null(), |text| text.trim().is_empty())
        };
        if let Some(field) = fields.iter().find(is_blank).filter(|_| self.service.capabilities.refuses_blank_matches) {
            let error = refused(format!("not looked up, since the `match` field `{field}` is null or empty"));
            return Err(RemoteError { refusal: Some(RefusalReason::MissingRequiredValues), ..error });
        }
        let values = self.service.dialect.encode_payload(&self.entity, record.payload);
        let values = fields.iter().map(|field| (field.clone(), values[field].clone())).collect();
        Ok(MatchQuery { entity: &self.entity, fields, values, condition: None })
    }

    /// What a match must bring. Empty means all fields.
    fn selection(&self, schema: &Schema, matches: &[String]) -> String {
        let is_demanded = self.service.capabilities.demands_select;
        let mut fields = match self.remember.reads("response") {
            Reads::Fields(fields) => fields,
            Reads::Whole if is_demanded => Default::default(),
            Reads::Whole => return String::new(),
        };
        fields.extend(schema.named_key().into_iter().flatten().chain(matches).cloned());
        let is_safe = is_demanded || fields.iter().all(|field| schema.declares(field));
        if is_safe { Vec::from_iter(fields).join(",") } else { String::new() }
    }

    async fn matches_of(&self, wanted: &MatchQuery<'_>, record: Outgoing<'_>) -> Result<Vec<TargetRecord>> {
        let (service, MatchQuery { entity, fields, values, condition }) = (&self.service, wanted);
        let schema = Schema::of(service, entity).await?;
        let filter =
            service.filter(entity, [schema.filter(fields, values)?].into_iter().chain(condition.clone()).collect());
        let (select, top) = (self.selection(&schema, fields), MOST_MATCHES.to_string());
        let mut url =
            service.url(entity.trim_matches('/'), &[("$filter", &filter), ("$select", &select), ("$top", &top)]);
        let (mut found, mut pages) = (Vec::new(), 0);
        loop {
            let (listing, next) = service.listing(self.client().send(Call::get(url)).await?)?;
            let reply = &listing.reply;
            for row in &listing.rows {
                let row: Value = serde_json::from_slice(row).map_err(|error| reply.malformed(error.to_string()))?;
                if let Some(field) = fields.iter().find(|field| !schema.agrees(field, &values[field], &row[field])) {
                    let cause = format!("the service ignores `$filter`: it gave a record with another `{field}`");
                    return Err(reply.error_with_body(Fault::Malformed, cause));
                }
                let id = schema.id_of(&row).ok_or_else(|| lacks_key(&schema, reply, "a match"))?;
                found.push(self.remember.record(record, Some(id), reply, &[row]));
            }
            pages += 1;
            match next.filter(|_| found.len() < 2) {
                None => return Ok(found),
                Some(_) if pages == MOST_MATCHES => return Err(reply.malformed("its next links do not end")),
                Some(next) => url = next,
            }
        }
    }
}

impl AlternateEntity {
    /// Such as `Drafts(12)`, since the two entities count their keys apart.
    fn id(&self, key: &Value) -> Value {
        format!("{}({})", self.entity, json::plain(key)).into()
    }

    /// The key in one of its [ids](Self::id).
    pub(super) fn key_in<'a>(&self, id: &'a Value) -> Option<&'a str> {
        id.as_str()?.strip_prefix(self.entity)?.strip_prefix('(')?.strip_suffix(')')
    }
}
