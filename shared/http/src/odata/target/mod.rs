//! An entity set as a target.

mod batch;
mod json_batch;
mod lookup;
mod multipart;
mod reader;
mod schema;
mod shown;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_config::Reads;
use reqwest::Method;
use reqwest::header::ETAG;
use serde_json::Value;

use self::batch::{ODataBatcher, Part};
pub(super) use self::reader::ODataReader;
use self::schema::Schema;
use super::edm::Version;
use super::{Service, tag_in};
use crate::rest::Remember;
use crate::{
    Call, Client, Fault, Key, Opening, Operation, Outgoing, RemoteError, Reply, Result, Target, TargetCapabilities,
    TargetRecord, body_errors, header, json, refused, urls,
};

pub(crate) struct ODataTarget {
    service: Arc<Service>,
    entity: String,
    matches: Vec<String>,
    remember: Remember,
    batcher: Option<ODataBatcher>,
    capabilities: TargetCapabilities,
}

impl ODataTarget {
    pub(super) fn new(service: Arc<Service>, opening: Opening, entity: &str, matches: &[String]) -> Result<Self> {
        let target = opening.target()?;
        let size = target.batch.map_or(1, |size| size.max(1) as usize);
        Ok(Self {
            entity: entity.to_owned(),
            matches: matches.to_vec(),
            remember: Remember::parse(opening)?,
            batcher: (size > 1).then(|| batch::start(service.client.clone(), service.capabilities.batches, size)),
            capabilities: TargetCapabilities {
                upserts: false,
                finds: !matches.is_empty(),
                updates: target.writes.updates(),
                deletes: true,
                concurrency: opening.context.connection.concurrency() * size,
            },
            service,
        })
    }

    fn client(&self) -> &Client {
        &self.service.client
    }

    async fn schema(&self) -> Result<Schema<'_>> {
        Schema::of(&self.service, &self.entity).await
    }

    fn get(&self, path: &str) -> Call {
        Call::get(urls::below(&self.client().base, path))
    }

    fn wants_record(&self) -> bool {
        self.remember.reads("response").is_used()
    }

    fn call(&self, schema: &Schema, operation: Operation, path: &str, payload: &Value) -> Result<Call> {
        let capabilities = self.service.capabilities;
        let (method, body) = match (operation, schema.version) {
            (Operation::Create, _) => ("POST", Some(schema.body(payload, true)?)),
            (Operation::Update, version) => {
                let usual = if version == Version::V2 { "MERGE" } else { "PATCH" };
                (capabilities.update_method.unwrap_or(usual), Some(schema.body(payload, false)?))
            }
            (Operation::Delete, _) => ("DELETE", None),
            (Operation::Upsert, _) => return Err(refused("a target with `entity` has no `upsert`")),
        };
        let creates = operation == Operation::Create;
        let headers = [
            (schema.version == Version::V4 && !capabilities.ignores_preconditions).then_some(("odata-version", "4.0")),
            capabilities.update_header.filter(|_| operation == Operation::Update),
            // The source's values win, so any version of the record may be overwritten. The header also rules out an
            // upsert.
            (!creates && schema.takes_if_match() && !capabilities.ignores_preconditions).then_some(("if-match", "*")),
            (creates || (body.is_some() && self.wants_record())).then_some(("prefer", "return=representation")),
        ];
        let headers = headers.into_iter().flatten().map(|(name, value)| header(name, value));
        Ok(Call {
            method: method.parse::<Method>().map_err(refused)?,
            headers: headers.collect::<Result<_, _>>().map_err(refused)?,
            body: body.map(|body| body.to_string().into()),
            writes: true,
            ..self.get(path)
        })
    }

    async fn send(&self, key: &Key, path: &str, call: Call) -> Result<Reply> {
        if let Some(batcher) = &self.batcher
            && let Some(reply) = batcher.join(key, Part { path: path.to_owned(), call: call.clone() }).await?
        {
            return Ok(reply);
        }
        self.client().send(call).await
    }

    /// A failed precondition means that the record is gone, or that the service wants its present ETag.
    async fn change(&self, key: &Key, id: &Value, path: &str, mut call: Call) -> Result<Reply> {
        let mut reply = self.send(key, path, call.clone()).await?;
        if reply.is_stale() || reply.status == 428 {
            let present = self.unless_gone(id, self.client().send(self.get(path)).await?).await?;
            let (name, tag) =
                header("if-match", etag(&present.success()?).as_deref().unwrap_or("*")).map_err(refused)?;
            if call.headers.insert(name, tag.clone()) != Some(tag) {
                reply = self.send(key, path, call).await?;
            }
        }
        self.unless_gone(id, reply).await
    }

    /// Unlike [`Self::change`], it never takes a newer tag.
    async fn change_if(&self, key: &Key, id: &Value, path: &str, mut call: Call, etag: &str) -> Result<Reply> {
        call.require_tag(etag)?;
        let reply = match self.service.capabilities.ignores_tags_in_batches {
            true => self.client().send(call).await?,
            false => self.send(key, path, call).await?,
        };
        if reply.is_stale() { Err(reply.changed()) } else { self.unless_gone(id, reply).await }
    }

    /// Some systems also answer 404 for a missing endpoint, a URL that their web server refuses, or a missing
    /// referenced record. There the record is gone only if a look-up in its entity succeeds and finds nothing.
    async fn unless_gone(&self, id: &Value, reply: Reply) -> Result<Reply> {
        if !reply.is_gone() || (self.service.capabilities.confirms_absence && self.still_has(id).await?) {
            return Ok(reply);
        }
        Err(RemoteError { fault: Fault::NotFound, ..reply.failure() })
    }

    /// Reads the record if the write's reply has left it out. If this read may succeed later, the write counts as
    /// failed.
    async fn read_back(&self, path: &str, can_repeat: bool) -> Result<Vec<Value>> {
        match self.client().send(self.get(path)).await.and_then(|reply| forms(&reply.success()?)) {
            Err(error) if can_repeat && error.fault != Fault::Refused => {
                Err(RemoteError { may_have_applied: true, ..error })
            }
            outcome => Ok(outcome.unwrap_or_default()),
        }
    }

    async fn apply(&self, operation: Operation, record: Outgoing<'_>, etag: Option<&str>) -> Result<TargetRecord> {
        let schema = self.schema().await?;
        let creates = operation == Operation::Create;
        let known_id = match record.id {
            _ if creates => None,
            Some(id) => Some(self.id_in_own_entity(id, record).await?),
            None => return Err(refused("not sent, since the record's id in the target is unknown")),
        };
        let path = known_id.as_ref().map_or_else(|| Ok(schema.collection()), |id| schema.address(id))?;
        let payload = self.service.dialect.encode_payload(&self.entity, record.payload);
        let call = self.call(&schema, operation, &path, &payload)?;
        let reply = match (&known_id, etag) {
            (None, _) => self.send(record.key, &path, call).await?,
            (Some(id), None) => self.change(record.key, id, &path, call).await?,
            (Some(id), Some(etag)) => self.change_if(record.key, id, &path, call, etag).await?,
        };
        if creates && let Some(id) = self.created_in_alternate(&reply, record).await? {
            return Ok(TargetRecord { id: Some(id), ..TargetRecord::default() });
        }
        let reply = reply.success()?;
        let forms = forms(&reply);
        // A returned record proves that the write succeeded, even if it has a field named `error`.
        if forms.as_ref().ok().and_then(|forms| schema.id_of(forms.first()?)).is_none() {
            // OData has no errors inside a 2xx, so nobody knows what such a service has done.
            let unconfirmed = |error| RemoteError { fault: Fault::Malformed, may_have_applied: true, ..error };
            body_errors::check_write(&reply, record.payload).map_err(unconfirmed)?;
        }
        let mut forms = forms?;
        if operation == Operation::Delete {
            return Ok(TargetRecord::default());
        }
        let in_header = |name| schema.id_in_url(reply.header(name)?);
        if let Some(held) = forms.first() {
            self.service.dialect.check_written(&payload, held).map_err(|(fault, cause)| reply.error(fault, cause))?;
        }
        let id = known_id
            .or_else(|| schema.id_of(forms.first()?))
            .or_else(|| ["location", "odata-entityid", "dataserviceid"].into_iter().find_map(in_header))
            .ok_or_else(|| lacks_key(&schema, &reply, "the answer"))?;
        if forms.is_empty() && self.wants_record() {
            forms = self.read_back(&schema.address(&id)?, !creates || self.capabilities.finds).await?;
        }
        Ok(self.remember.record(record, Some(id), &reply, &forms))
    }
}

#[async_trait]
impl Target for ODataTarget {
    fn capabilities(&self) -> TargetCapabilities {
        self.capabilities
    }

    fn creates_in_steps(&self) -> bool {
        self.capabilities.updates && self.service.capabilities.recalculates
    }

    fn takes_partial_updates(&self) -> bool {
        true
    }

    fn own_id(&self, _: &Key, _: &Value) -> Result<Option<Value>> {
        Ok(None)
    }

    /// An update leaves alone what it does not name, so a `set` needs nothing more.
    fn recall(&self, payload: &Value) -> Value {
        let Reads::Fields(read) = self.remember.reads("payload") else { return payload.clone() };
        let kept = |field: &String| Some((field.clone(), payload.get(field)?.clone()));
        self.matches.iter().chain(&read).filter_map(kept).collect()
    }

    async fn find(&self, record: Outgoing<'_>) -> Result<Vec<TargetRecord>> {
        let _write_follows = self.batcher.as_ref().map(ODataBatcher::announce);
        self.look_up(record).await
    }

    fn proves_absence(&self) -> bool {
        self.service.capabilities.confirms_absence
    }

    async fn is_working(&self, _: Outgoing<'_>, _: &[Outgoing<'_>]) -> Result<bool> {
        let any = self.client().send(Call::get(self.service.url(&self.entity, &[("$top", "1")]))).await?;
        Ok(any.is_from_api())
    }

    async fn write(&self, operation: Operation, record: Outgoing<'_>) -> Result<TargetRecord> {
        self.apply(operation, record, None).await
    }

    async fn write_if_unchanged(&self, operation: Operation, record: Outgoing<'_>, etag: &str) -> Result<TargetRecord> {
        self.apply(operation, record, Some(etag)).await
    }
}

/// The record in an answer, then the answer with v2's wrapper if it has one. An empty body gives neither.
fn forms(reply: &Reply) -> Result<Vec<Value>> {
    if reply.body.trim_ascii().is_empty() {
        return Ok(Vec::new());
    }
    let document = json::document(reply)?;
    // A record may have a field named `error` or `d`, but not only that.
    if document.as_object().is_none_or(|members| members.len() != 1) {
        return Ok(vec![document]);
    }
    body_errors::check_read(reply, &document, &[])?;
    let record = document.get("d").map(|inner| inner.get("results").filter(|only| only.is_object()).unwrap_or(inner));
    Ok(record.cloned().into_iter().chain([document]).collect())
}

fn etag(reply: &Reply) -> Option<String> {
    let record = forms(reply).unwrap_or_default().into_iter().next().unwrap_or_default();
    reply.header(ETAG).or(tag_in(&record)).map(str::to_owned)
}

fn lacks_key(schema: &Schema, reply: &Reply, what: &str) -> RemoteError {
    reply.error_with_body(Fault::Malformed, format!("{what} does not name the key ({})", schema.key.join(", ")))
}
