//! Reads a REST target back: by its `read`, else by its `find`.

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::{self, JsonPath};
use reqwest::header::ETAG;
use serde_json::Value;

use super::shape::Shape;
use super::{RestTarget, reads, without_envelope};
use crate::rest::RestSource;
use crate::rest::request::Request;
use crate::{
    Client, Fault, HeldRecord, Opening, Outgoing, Reply, Result, Source, Target, TargetReader, body_errors, json,
    odata, refused,
};

struct RestReader {
    target: RestTarget,
    shape: Shape,
    listing: Option<Arc<dyn Source>>,
    /// A GET of the address that a record is written to.
    at_address: Option<Request>,
}

/// Reads back a target whose requests the route writes out. It opens even if the route gives no way to read.
pub fn reader(client: Arc<Client>, opening: Opening) -> Result<Arc<dyn TargetReader>> {
    let (target, written) = (RestTarget::new(client.clone(), opening)?, opening.target()?);
    let shape = Shape::of(opening.route, written, target.id.clone(), opening.partition)?;
    let listed = opening.route.verification.read.as_deref().filter(|read| read.list.is_some());
    let listing = listed.map(|read| {
        let source = config::Source {
            connection: written.connection.clone(),
            key: shape.key_fields(),
            list: read.list.clone(),
            rows: read.rows.clone(),
            paging: read.paging.clone(),
            ..config::Source::default()
        };
        RestSource::open(client, opening, &source)
    });
    Ok(Arc::new(RestReader { target, shape, listing: listing.transpose()?, at_address: reads::at_address(written)? }))
}

impl RestReader {
    fn id(&self, record: Outgoing<'_>) -> Option<Value> {
        record.id.cloned().or_else(|| self.target.own_id(record.key, record.payload).ok().flatten())
    }

    /// `None` if the request needs an id, and the record has none yet.
    fn usable<'a>(&self, request: Option<&'a Request>, record: Outgoing<'_>) -> Option<&'a Request> {
        request.filter(|request| !request.reads("id").is_used() || self.id(record).is_some())
    }

    async fn read(&self, request: &Request, record: Outgoing<'_>) -> Result<Option<HeldRecord>> {
        let (target, id) = (&self.target, self.id(record));
        let (key, payload) = target.naming(request, record);
        let scope = target.scope(&key, &payload, id.as_ref());
        request.require_lookups(&scope)?;
        let reply = target.client.send(request.call(&target.client, &scope, None)?).await?;
        if reply.is_gone() || reply.status == 204 {
            target.note_404(&reply);
            return Ok(None);
        }
        let reply = reply.success()?;
        let (passed_ok, document) = (request.check_ok(&reply, &scope)?, json::document(&reply)?);
        let shows_id = |row: &Value| id.as_ref().is_some_and(|id| self.shape.has_id(row, id) == Some(true));
        let is_record = |row: &Value| self.shape.resembles_record(row, record.payload) || shows_id(row);
        let (found, path) = self.locate(&document, &is_record);
        // A record may have a field called `error`.
        if !(passed_ok || (path.is_empty() && shows_id(&document))) {
            body_errors::check_read(&reply, &document, &[&Vec::from_iter(path.iter().map(String::as_str))])?;
        }
        let malformed = |cause: &str| reply.error_with_body(Fault::Malformed, cause);
        let rows = match found {
            Value::Null => return Ok(None),
            Value::Array(rows) if rows.is_empty() => return Ok(None),
            Value::Array(rows) => rows.as_slice(),
            only => std::slice::from_ref(only),
        };
        if !rows.iter().all(is_record) {
            return Err(malformed("the answer is no record; say where it has one in the target's `read.rows`"));
        }
        let row = self.choose(rows, id.as_ref()).map_err(malformed)?;
        let etag = tag_in_header(&reply, row).filter(|_| !found.is_array());
        Ok(Some(held(row, etag)))
    }

    /// The record or the list in an answer, and the configured path that leads to it.
    fn locate<'a>(&'a self, document: &'a Value, is_record: &dyn Fn(&Value) -> bool) -> (&'a Value, &'a [String]) {
        // A record may have a field that is called as the list's `rows` is.
        let holds_it = |inner: &Value| match inner {
            Value::Array(rows) if !rows.is_empty() && rows.iter().all(is_record) => true,
            _ => is_record(inner) || !is_record(document),
        };
        let wrapped = self.shape.wrappers().find_map(|path| Some((json::at(document, path)?, &path[..])));
        wrapped.filter(|(inner, _)| holds_it(inner)).unwrap_or_else(|| {
            let bare = without_envelope(document);
            // Many APIs wrap one record in the singular of what they wrap a list in.
            let mut inner = bare.as_object().into_iter().flatten().map(|(_, it)| it).filter(|it| is_record(it));
            match (inner.next(), inner.next()) {
                (Some(only), None) if !is_record(bare) => (only, &[][..]),
                _ => (bare, &[][..]),
            }
        })
    }

    fn choose<'a>(&self, rows: &'a [Value], id: Option<&Value>) -> Result<&'a Value, &'static str> {
        let mut fitting = Vec::from_iter(rows);
        if let Some(id) = id {
            let is_exact = |row: &&Value| self.shape.id_of(row).is_ok_and(|own| json::plain(&own) == json::plain(id));
            if rows.iter().any(|row| is_exact(&row)) {
                fitting.retain(is_exact);
            } else {
                fitting.retain(|row| self.shape.has_id(row, id).unwrap_or(rows.len() == 1));
            }
        }
        match fitting[..] {
            [only] => Ok(only),
            [] => Err("the answer is another record than was asked for; check the target's `read.get` and `read.id`"),
            _ => Err("the answer holds several records, where one was asked for"),
        }
    }

    async fn found(&self, record: Outgoing<'_>) -> Result<Option<HeldRecord>> {
        let mut matches = match self.target.matches(record).await {
            Err(error) if error.fault == Fault::NotFound => return Ok(None),
            matches => matches?,
        };
        if let Some(id) = record.id {
            // A match without an id of its own stands under the key.
            let is_it = |own: &Value| {
                json::plain(own) == json::plain(id) || (!self.target.needs_id && *own == record.key.as_str())
            };
            matches.retain(|(found, row)| found.id.iter().any(is_it) || self.shape.has_id(row, id) == Some(true));
        }
        match &matches[..] {
            [] => Ok(None),
            [(_, row)] if row.is_object() => Ok(Some(held(row, None))),
            [_] => Err(refused("`find` gives only ids, so no record can be read; add `read` to the target")),
            several => Err(refused(format!("`find` gives {} records, where one was asked for", several.len()))),
        }
    }
}

#[async_trait]
impl TargetReader for RestReader {
    fn listing(&self) -> Option<Arc<dyn Source>> {
        self.listing.clone()
    }

    fn gets(&self) -> bool {
        self.target.get.is_some() || self.target.find.is_some()
    }

    async fn get(&self, record: Outgoing<'_>) -> Result<Option<HeldRecord>> {
        match self.usable(self.target.get.as_ref(), record) {
            Some(get) => self.read(get, record).await,
            None if self.target.find.is_some() => self.found(record).await,
            None if self.gets() => Ok(None),
            None => Err(refused("the target has no `read.get` and no `find`, so a record cannot be read")),
        }
    }

    async fn peek(&self, record: Outgoing<'_>) -> Result<Option<HeldRecord>> {
        if self.target.get.is_some() {
            return self.get(record).await;
        }
        if let Some(get) = self.usable(self.at_address.as_ref(), record)
            && let Some(held) = unless_unsupported(self.read(get, record).await)?
        {
            return Ok(Some(held));
        }
        if self.gets() { unless_unsupported(self.found(record).await) } else { Ok(None) }
    }

    fn id_of(&self, row: &Value) -> Result<Value, String> {
        self.shape.id_of(row)
    }

    fn as_payload(&self, row: &Value, payload: &Value) -> Result<Value, String> {
        self.shape.as_payload(row, payload)
    }

    fn stored_in(&self, field: &[String]) -> Vec<JsonPath> {
        self.shape.stored_in(field)
    }
}

/// An API need not answer a read that the route does not state.
fn unless_unsupported(outcome: Result<Option<HeldRecord>>) -> Result<Option<HeldRecord>> {
    match outcome {
        Err(error) if matches!(error.fault, Fault::Refused | Fault::Malformed) => Ok(None),
        Err(error) if error.answer.as_ref().is_some_and(|answer| answer.status == 501) => Ok(None),
        outcome => outcome,
    }
}

fn held(row: &Value, in_header: Option<String>) -> HeldRecord {
    HeldRecord { row: row.to_string().into(), etag: in_header.or_else(|| odata::tag_in(row).map(str::to_owned)) }
}

/// A weak tag never satisfies `If-Match`, except in OData. Many web frameworks put one on every answer.
fn tag_in_header(reply: &Reply, row: &Value) -> Option<String> {
    let is_odata = odata::tag_in(row).is_some() || reply.header("odata-version").is_some();
    reply.header(ETAG).filter(|tag| !tag.is_empty() && (is_odata || !tag.starts_with("W/"))).map(str::to_owned)
}
