//! An entity set as a target.

mod batch;
mod multipart;
mod schema;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_config::{Reads, Scope};
use erpsync_core::Key;
use erpsync_core::config;
use erpsync_core::connector::{Fault, Held, Operation, Outgoing, RemoteError, Target, TargetAbilities};
use reqwest::Method;
use reqwest::header::ETAG;
use serde_json::{Map, Value};

use self::batch::Batcher;
use self::schema::Schema;
use super::edm::Dialect;
use super::{Service, envelope};
use crate::http::{Call, Client, Reply, header, urls};
use crate::rest::Remember;
use crate::{json, refused};

/// Two matches are too many already. It also bounds the pages of one look-up.
const MOST_MATCHES: usize = 10;

pub(crate) struct ODataTarget {
    service: Arc<Service>,
    entity: String,
    matches: Vec<String>,
    remember: Remember,
    partition: Value,
    batcher: Option<Batcher>,
    abilities: TargetAbilities,
}

impl ODataTarget {
    pub(crate) fn new(
        service: Arc<Service>,
        target: &config::Target,
        entity: &str,
        matches: &[String],
        partition: &str,
        concurrency: usize,
    ) -> Result<Self, RemoteError> {
        let size = target.batch.map_or(1, |size| size.max(1) as usize);
        Ok(Self {
            entity: entity.to_owned(),
            matches: matches.to_vec(),
            remember: Remember::parse(target)?,
            partition: partition.into(),
            batcher: (size > 1).then(|| Batcher::start(service.client.clone(), size)),
            abilities: TargetAbilities {
                upserts: false,
                finds: !matches.is_empty(),
                updates: target.writes.updates(),
                deletes: true,
                concurrency: concurrency * size,
            },
            service,
        })
    }

    fn client(&self) -> &Client {
        &self.service.client
    }

    async fn schema(&self) -> Result<Schema<'_>, RemoteError> {
        Schema::of(self.service.metadata().await?, &self.entity)
    }

    fn get(&self, path: &str) -> Call {
        Call::get(urls::below(&self.client().base, path))
    }

    fn wants_record(&self) -> bool {
        self.remember.reads("response").is_used()
    }

    fn remembered(&self, record: Outgoing<'_>, id: &Value, reply: &Reply, forms: &[Value]) -> Map<String, Value> {
        let key = record.key.as_str().into();
        let scope = Scope::new().with("payload", record.payload).with("key", &key).with("id", id);
        self.remember.of(&scope.with("partition", &self.partition), reply, forms)
    }

    /// What a match must bring. `None` means all fields.
    fn selection(&self, schema: &Schema) -> Option<String> {
        let Reads::Fields(mut fields) = self.remember.reads("response") else { return None };
        fields.extend(schema.key.iter().chain(&self.matches).cloned());
        fields.iter().all(|field| schema.declares(field)).then(|| Vec::from_iter(fields).join(","))
    }

    fn call(&self, schema: &Schema, operation: Operation, path: &str, payload: &Value) -> Result<Call, RemoteError> {
        let (method, body) = match (operation, schema.dialect) {
            (Operation::Create, _) => ("POST", Some(schema.body(payload, true)?)),
            (Operation::Update, Dialect::V2) => ("MERGE", Some(schema.body(payload, false)?)),
            (Operation::Update, Dialect::V4) => ("PATCH", Some(schema.body(payload, false)?)),
            (Operation::Delete, _) => ("DELETE", None),
            (Operation::Upsert, _) => return Err(refused("a target with `entity` has no `upsert`")),
        };
        let creates = operation == Operation::Create;
        let headers = [
            (schema.dialect == Dialect::V4).then_some(("odata-version", "4.0")),
            // The source has the last word on its fields, so any version will do. It also rules out an upsert.
            (!creates && schema.takes_if_match()).then_some(("if-match", "*")),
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

    async fn send(&self, key: &Key, path: &str, call: Call) -> Result<Reply, RemoteError> {
        match &self.batcher {
            Some(batcher) => batcher.send(key, path, call).await,
            None => self.client().send(call).await,
        }
    }

    /// A failed precondition means that the record is gone, or that the service wants its present ETag.
    async fn change(&self, key: &Key, path: &str, mut call: Call) -> Result<Reply, RemoteError> {
        let mut reply = self.send(key, path, call.clone()).await?;
        if matches!(reply.status.as_u16(), 412 | 428) {
            let present = self.client().send(self.get(path)).await?;
            if present.is_gone() {
                return Err(RemoteError { fault: Fault::NotFound, ..present.failure() });
            }
            let (name, tag) = header("if-match", &etag(&present.success()?)).map_err(refused)?;
            if call.headers.insert(name, tag.clone()) != Some(tag) {
                reply = self.send(key, path, call).await?;
            }
        }
        if reply.is_gone() { Err(RemoteError { fault: Fault::NotFound, ..reply.failure() }) } else { Ok(reply) }
    }

    /// Reads the record that a write's answer left out. If that may pass later, the write is not done.
    async fn read_back(&self, path: &str, can_repeat: bool) -> Result<Vec<Value>, RemoteError> {
        match self.client().send(self.get(path)).await.and_then(|reply| forms(&reply.success()?)) {
            Err(error) if can_repeat && error.fault != Fault::Refused => {
                Err(RemoteError { may_have_applied: true, ..error })
            }
            outcome => Ok(outcome.unwrap_or_default()),
        }
    }
}

#[async_trait]
impl Target for ODataTarget {
    fn abilities(&self) -> TargetAbilities {
        self.abilities
    }

    fn own_id(&self, _: &Key, _: &Value) -> Result<Option<Value>, RemoteError> {
        Ok(None)
    }

    /// An update leaves alone what it does not name, so a `set` needs nothing more.
    fn recall(&self, payload: &Value) -> Value {
        let Reads::Fields(read) = self.remember.reads("payload") else { return payload.clone() };
        let kept = |field: &String| Some((field.clone(), payload.get(field)?.clone()));
        self.matches.iter().chain(&read).filter_map(kept).collect()
    }

    async fn find(&self, record: Outgoing<'_>) -> Result<Vec<Held>, RemoteError> {
        let _write_follows = self.batcher.as_ref().map(Batcher::announce);
        let schema = self.schema().await?;
        let mut call = self.get(&schema.collection());
        urls::set_param(&mut call.url, "$filter", &schema.filter(&self.matches, record.payload)?);
        if let Some(selection) = self.selection(&schema) {
            urls::set_param(&mut call.url, "$select", &selection);
        }
        urls::set_param(&mut call.url, "$top", &MOST_MATCHES.to_string());
        let (mut found, mut pages) = (Vec::new(), 0);
        loop {
            let listing = envelope::listing(self.client().send(call).await?)?;
            let reply = &listing.reply;
            for row in &listing.rows {
                let row: Value = serde_json::from_slice(row).map_err(|error| reply.malformed(error.to_string()))?;
                let differs = |field: &&String| !schema.agrees(field, &record.payload[field], &row[field]);
                if let Some(field) = self.matches.iter().find(differs) {
                    let cause = format!("the service ignores `$filter`: it gave a record with another `{field}`");
                    return Err(reply.error_with_body(Fault::Malformed, cause));
                }
                let id = schema.id_of(&row).ok_or_else(|| lacks_key(&schema, reply, "a match"))?;
                found.push(Held { remembered: self.remembered(record, &id, reply, &[row]), id: Some(id) });
            }
            pages += 1;
            match envelope::next_link(self.client(), &listing)?.filter(|_| found.len() < 2) {
                None => return Ok(found),
                Some(_) if pages == MOST_MATCHES => return Err(reply.malformed("its next links do not end")),
                Some(next) => call = Call::get(next),
            }
        }
    }

    async fn write(&self, operation: Operation, record: Outgoing<'_>) -> Result<Held, RemoteError> {
        let schema = self.schema().await?;
        let creates = operation == Operation::Create;
        let path = match record.id {
            _ if creates => schema.collection(),
            Some(id) => schema.address(id)?,
            None => return Err(refused("not sent, since the record's id in the target is unknown")),
        };
        let call = self.call(&schema, operation, &path, record.payload)?;
        let reply =
            if creates { self.send(record.key, &path, call).await } else { self.change(record.key, &path, call).await };
        let reply = reply?.success()?;
        let mut forms = forms(&reply)?;
        if operation == Operation::Delete {
            return Ok(Held::default());
        }
        let in_header = |name| schema.id_in_url(reply.header(name)?);
        let id = (record.id.filter(|_| !creates).cloned())
            .or_else(|| schema.id_of(forms.first()?))
            .or_else(|| ["location", "odata-entityid", "dataserviceid"].into_iter().find_map(in_header))
            .ok_or_else(|| lacks_key(&schema, &reply, "the answer"))?;
        if forms.is_empty() && self.wants_record() {
            forms = self.read_back(&schema.address(&id)?, !creates || self.abilities.finds).await?;
        }
        Ok(Held { remembered: self.remembered(record, &id, &reply, &forms), id: Some(id) })
    }
}

/// The record in an answer, then the answer with v2's wrapper if it has one. An empty body gives neither.
fn forms(reply: &Reply) -> Result<Vec<Value>, RemoteError> {
    if reply.body.trim_ascii().is_empty() {
        return Ok(Vec::new());
    }
    let document = json::document(reply)?;
    // A record may have a field named `error` or `d`, but not only that.
    if document.as_object().is_none_or(|members| members.len() != 1) {
        return Ok(vec![document]);
    }
    json::refuse_error(reply, &document)?;
    let record = document.get("d").map(|inner| inner.get("results").filter(|only| only.is_object()).unwrap_or(inner));
    Ok(record.cloned().into_iter().chain([document]).collect())
}

fn etag(reply: &Reply) -> String {
    let record = forms(reply).unwrap_or_default().into_iter().next().unwrap_or_default();
    let in_body = [&record["@odata.etag"], &record["@etag"], &record["odata.etag"], &record["__metadata"]["etag"]];
    reply.header(ETAG).or(in_body.into_iter().find_map(Value::as_str)).unwrap_or("*").to_owned()
}

fn lacks_key(schema: &Schema, reply: &Reply, what: &str) -> RemoteError {
    reply.error_with_body(Fault::Malformed, format!("{what} does not name the key ({})", schema.key.join(", ")))
}
