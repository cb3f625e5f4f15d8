//! A target that sends a route's `upsert`, or its `find`, `create` and `update`, and its `delete`.

mod reader;
mod reads;
mod shape;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use erpsync_config::{Reads, Scope};
use erpsync_core::config::{self, JsonPath, Removal, Writes};
use serde_json::{Value, json};

pub use self::reader::reader;
use self::reads::HarmlessReads;
use super::extract::{Extractor, Remember};
use super::lookup::Lookup;
use super::request::Request;
use crate::paging::PageHints;
use crate::{
    Client, Digest, Fault, Key, Opening, Operation, Outgoing, RemoteError, Reply, Result, Target, TargetCapabilities,
    TargetRecord, body_errors, json, refused,
};

struct RestTarget {
    client: Arc<Client>,
    upsert: Option<Request>,
    find: Option<Request>,
    create: Option<Request>,
    update: Option<Request>,
    delete: Option<Request>,
    /// Those of the target's `read`.
    get: Option<Request>,
    list: Option<Request>,
    reads: HarmlessReads,
    /// Whether a 404 came as HTML. Then a read that is refused shows nothing, since a gateway may refuse all reads.
    met_html_404: AtomicBool,
    rows: JsonPath,
    id: Extractor,
    id_is_in_answer: bool,
    remember: Remember,
    /// Whether a record is of use only with its id.
    needs_id: bool,
    recalled: Reads,
    partition: Value,
    concurrency: usize,
}

/// A target that sends the requests which the route writes out.
pub fn target(client: Arc<Client>, opening: Opening) -> Result<Arc<dyn Target>> {
    Ok(Arc::new(RestTarget::new(client, opening)?))
}

impl RestTarget {
    fn new(client: Arc<Client>, opening: Opening) -> Result<Self> {
        client.hide_credentials_of(opening.route);
        let target = opening.target()?;
        let (upsert, find, create, update, rows, default_id) = match &target.writes {
            Writes::Upsert(upsert) => (Some(upsert), None, None, None, JsonPath::new(), "${key}"),
            Writes::Entity { .. } => return Err(refused("a `rest` target has no `entity`")),
            Writes::Create { find, rows, create, update } => {
                (None, find.as_deref(), Some(create), update.as_deref(), rows.clone(), "${response.id}")
            }
        };
        let parse = |request: Option<&config::Request>| request.map(Request::parse).transpose();
        let (find, delete) = (parse(find)?, parse(target.delete.as_ref())?);
        let id = Extractor::parse(target.id.as_deref().unwrap_or(default_id))?;
        let remember = Remember::parse(opening)?;
        // A `set` goes out as an update, which may replace the whole record.
        let sets = [&target.on_delete, &target.on_unreleased].iter().any(|removal| matches!(removal, Removal::Set(_)));
        let recalled = (find.iter().chain(&delete).map(|request| request.reads("payload")))
            .chain(find.is_some().then(|| remember.reads("payload")))
            .chain(sets.then_some(Reads::Whole))
            .fold(id.reads("payload"), Reads::merge);
        let (upsert, create, update) = (parse(upsert)?, parse(create)?, parse(update)?);
        let read = opening.route.verification.read.as_deref();
        let (get, list) = (parse(read.and_then(|it| it.get.as_ref()))?, parse(read.and_then(|it| it.list.as_ref()))?);
        let recalled = get.iter().map(|get| get.reads("payload")).fold(recalled, Reads::merge);
        let needs_id = target.id.is_some()
            || opening.config.is_linked_to(opening.route_name)
            || opening.config.opposite(opening.route_name).is_some()
            || upsert.is_some()
            || update.iter().chain(&delete).chain(&get).any(|request| request.reads("id").is_used());
        Ok(Self {
            client,
            upsert,
            find,
            create,
            update,
            delete,
            get,
            list,
            reads: HarmlessReads::of(target)?,
            met_html_404: AtomicBool::new(false),
            rows,
            id_is_in_answer: id.is_in_answer(),
            id,
            remember,
            needs_id,
            recalled,
            partition: opening.partition.into(),
            concurrency: opening.context.connection.concurrency(),
        })
    }

    fn scope<'a>(&'a self, key: &'a Value, payload: &'a Value, id: Option<&'a Value>) -> Scope<'a> {
        let scope = Scope::new().with("payload", payload).with("key", key).with("partition", &self.partition);
        scope.with("id", id.unwrap_or(&Value::Null))
    }

    /// The key and the payload with which a request addresses the record's id, if it names the record by those.
    fn naming<'a>(&self, request: &Request, record: Outgoing<'a>) -> (Value, Cow<'a, Value>) {
        let (key, mut payload) = (record.key.as_str().into(), Cow::Borrowed(record.payload));
        let Some(id) = record.id else { return (key, payload) };
        if let Some(field) = self.id.copied_field("payload").filter(|_| self.upsert.is_some())
            && !request.reads("id").is_used()
            && json::plain(&payload[field]) != json::plain(id)
            && let Some(fields) = payload.to_mut().as_object_mut()
        {
            fields.insert(field.into(), id.clone());
        }
        (if self.id.is_key() { json::plain(id).into() } else { key }, payload)
    }

    fn request(&self, operation: Operation) -> Result<&Request> {
        let (request, name) = match operation {
            Operation::Upsert => (&self.upsert, "upsert"),
            Operation::Create => (&self.create, "create"),
            Operation::Update if self.upsert.is_some() => (&self.upsert, "upsert"),
            Operation::Update => (&self.update, "update"),
            Operation::Delete => (&self.delete, "delete"),
        };
        request.as_ref().ok_or_else(|| refused(format!("the target has no `{name}`")))
    }

    /// `None` if the record lacks what the request needs.
    async fn read(&self, request: Option<&Request>, record: Outgoing<'_>) -> Result<Option<Reply>> {
        let Some(request) = request else { return Ok(None) };
        let ((key, payload), own_id) =
            (self.naming(request, record), self.own_id(record.key, record.payload).ok().flatten());
        let scope = self.scope(&key, &payload, record.id.or(own_id.as_ref()));
        let usable = Some(request).filter(|request| request.require_lookups(&scope).is_ok());
        let Some(call) = usable.and_then(|request| request.call(&self.client, &scope, None).ok()) else {
            return Ok(None);
        };
        self.client.send(call).await.map(Some)
    }

    fn note_404(&self, reply: &Reply) {
        self.met_html_404.fetch_or(reply.is_html(), Ordering::Relaxed);
    }

    fn not_found(&self, reply: &Reply) -> RemoteError {
        self.note_404(reply);
        RemoteError { fault: Fault::NotFound, ..reply.failure() }
    }

    /// What `rows` points at, or what an OData envelope holds, or else the document itself.
    fn unwrapped<'a>(&self, document: &'a Value) -> Option<&'a Value> {
        if !self.rows.is_empty() && !document.is_null() {
            return json::at(document, &self.rows);
        }
        Some(without_envelope(document))
    }

    /// A write's answer may wrap the record as the answer to `find` does.
    fn forms_of_answer(&self, reply: &Reply) -> Result<Vec<Value>> {
        let document = json::document(reply)?;
        let record = self.unwrapped(&document).filter(|record| **record != document).cloned();
        Ok([document].into_iter().chain(record).collect())
    }

    /// An expression may be written for the answer to a create, which wraps the record as `find` wraps its matches.
    fn forms_of_match(&self, found: &Value) -> [Value; 3] {
        let wrapped = |inner: Value| match &self.rows[..] {
            [] => json!({"d": inner}),
            rows => rows.iter().rev().fold(inner, |inner, name| json!({name: inner})),
        };
        [found.clone(), wrapped(found.clone()), wrapped(json!([found]))]
    }

    fn id_in_answer(&self, reply: &Reply, scope: &Scope) -> Result<Value> {
        let forms = if self.id.reads("response").is_used() { self.forms_of_answer(reply)? } else { Vec::new() };
        let id = self.id.id_in(scope, reply, &forms);
        id.map_err(|cause| reply.error_with_body(Fault::Malformed, format!("the answer names no id: {cause}")))
    }

    /// Fails for a 2xx that is plainly no success.
    fn check_answer(&self, reply: &Reply, payload: &Value, scope: &Scope) -> Result<()> {
        body_errors::check_write(reply, payload).map_err(|error| {
            let names_a_record = self.id_is_in_answer && self.id_in_answer(reply, scope).is_ok();
            RemoteError { may_have_applied: error.may_have_applied || names_a_record, ..error }
        })
    }

    /// What `find` gives, each with the record as the answer has it.
    async fn matches(&self, record: Outgoing<'_>) -> Result<Vec<(TargetRecord, Value)>> {
        let find = self.find.as_ref().ok_or_else(|| refused("the target has no `find`"))?;
        let key = record.key.as_str().into();
        let own_id = self.own_id(record.key, record.payload)?;
        let scope = self.scope(&key, record.payload, record.id.or(own_id.as_ref()));
        find.require_lookups(&scope)?;
        let reply = self.client.send(find.call(&self.client, &scope, None)?).await?;
        if reply.is_gone() {
            return Err(self.not_found(&reply));
        }
        if reply.status == 204 {
            return Ok(Vec::new());
        }
        let reply = reply.success()?;
        let document = json::document(&reply)?;
        if !find.check_ok(&reply, &scope)? {
            let rows: Vec<_> = self.rows.iter().map(String::as_str).collect();
            body_errors::check_read(&reply, &document, &[&rows])?;
        }
        let malformed = |cause: String| reply.error_with_body(Fault::Malformed, cause);
        let lookup = Lookup::new(find, record, &scope);
        let is_record = |only: &Value| {
            let id_proves_it = self.id.reads("response").is_used()
                && (self.needs_id || self.id.id_in(&scope, &reply, &self.forms_of_match(only)).is_ok());
            id_proves_it || lookup.is_shown_by(only)
        };
        let matches = match self.unwrapped(&document) {
            Some(Value::Null) => &[],
            Some(Value::Array(matches)) => matches.as_slice(),
            Some(only) if is_record(only) => std::slice::from_ref(only),
            Some(_) => {
                let fix = "set `rows` to where it has its matches, as in `rows: items`";
                return Err(malformed(format!("the answer is no list and holds nothing that was looked up; {fix}")));
            }
            None => return Err(malformed(format!("the answer has nothing at `{}`", self.rows.join(".")))),
        };
        if matches.is_empty() && PageHints::of(&reply, &document, &[&[]], 0).says_more() {
            return Err(malformed("the answer has no match but points to a next page".into()));
        }
        let held = |found: &Value| {
            let forms = self.forms_of_match(found);
            let id = match self.id.id_in(&scope, &reply, &forms) {
                Err(_) if !self.needs_id => key.clone(),
                id => id.map_err(|cause| malformed(format!("a match has no id: {cause}")))?,
            };
            Ok((self.remember.record(record, Some(id), &reply, &forms), found.clone()))
        };
        lookup.sift(matches).map_err(malformed)?.into_iter().map(held).collect()
    }

    async fn send(&self, operation: Operation, record: Outgoing<'_>, etag: Option<&str>) -> Result<TargetRecord> {
        let request = self.request(operation)?;
        let is_addressed = matches!(operation, Operation::Update | Operation::Delete);
        let own_id = if is_addressed { None } else { self.own_id(record.key, record.payload)? };
        let (key, payload) = self.naming(request, Outgoing { id: record.id.filter(|_| is_addressed), ..record });
        let id = own_id.as_ref().or(record.id);
        let scope = self.scope(&key, &payload, id);
        if operation == Operation::Delete || (is_addressed && id.is_none() && request.reads("id").is_used()) {
            request.require_lookups(&scope)?;
        }
        let mut call = request.call(&self.client, &scope, Some(&payload))?;
        etag.map_or(Ok(()), |etag| call.require_tag(etag))?;
        let reply = self.client.send(call).await?;
        if etag.is_some() && reply.is_stale() {
            return Err(reply.changed());
        }
        if is_addressed && reply.is_gone() {
            return Err(self.not_found(&reply));
        }
        let reply = reply.success()?;
        if !request.check_ok(&reply, &scope)? {
            self.check_answer(&reply, record.payload, &scope)?;
        }
        let id = match operation {
            Operation::Delete => return Ok(TargetRecord::default()),
            _ if !self.id_is_in_answer => Ok(own_id),
            Operation::Update | Operation::Upsert if record.id.is_some() => Ok(self.id_in_answer(&reply, &scope).ok()),
            Operation::Update => Ok(None),
            Operation::Create if !self.needs_id => Ok(self.id_in_answer(&reply, &scope).ok()),
            Operation::Create | Operation::Upsert => self.id_in_answer(&reply, &scope).map(Some),
        }?;
        let forms = self.remember.reads("response").is_used().then(|| self.forms_of_answer(&reply).ok());
        Ok(self.remember.record(record, id, &reply, &forms.flatten().unwrap_or_default()))
    }
}

#[async_trait]
impl Target for RestTarget {
    fn capabilities(&self) -> TargetCapabilities {
        TargetCapabilities {
            upserts: self.upsert.is_some(),
            finds: self.find.is_some(),
            updates: self.update.is_some(),
            deletes: self.delete.is_some(),
            concurrency: self.concurrency,
        }
    }

    fn takes_partial_updates(&self) -> bool {
        self.request(Operation::Update).is_ok_and(Request::merges_payload)
    }

    fn own_id(&self, key: &Key, payload: &Value) -> Result<Option<Value>> {
        if self.id_is_in_answer {
            return Ok(None);
        }
        let id = self.id.id(&self.scope(&key.as_str().into(), payload, None));
        id.map(Some).map_err(|cause| refused(format!("the record has no id: {cause}")))
    }

    fn recall(&self, payload: &Value) -> Value {
        let (Reads::Fields(read), Value::Object(fields)) = (&self.recalled, payload) else { return payload.clone() };
        fields.iter().filter(|(name, _)| read.contains(*name)).map(|(name, value)| (name, value.clone())).collect()
    }

    async fn find(&self, record: Outgoing<'_>) -> Result<Vec<TargetRecord>> {
        Ok(self.matches(record).await?.into_iter().map(|(found, _)| found).collect())
    }

    async fn is_working(&self, record: Outgoing<'_>, others: &[Outgoing<'_>]) -> Result<bool> {
        let (find, HarmlessReads { record: get, collection }) = (self.find.as_ref(), &self.reads);
        let of_others = [self.get.as_ref().or(get.as_ref()), find];
        let mut reads: Vec<_> = others.iter().flat_map(|other| of_others.map(|request| (request, *other))).collect();
        // The whole collection comes last, since it may be large.
        reads.extend([(find, record), (self.list.as_ref(), record), (collection.as_ref(), record)]);
        let needs_success = self.met_html_404.load(Ordering::Relaxed);
        let shows_it = |reply: Reply| reply.is_from_api() && (reply.status.is_success() || !needs_success);
        for (request, record) in reads {
            if self.read(request, record).await?.is_some_and(shows_it) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Two records may look alike, unless the answer shows the name that tells them apart.
    async fn fingerprint(&self, record: Outgoing<'_>) -> Result<Option<Digest>> {
        let Some(get) = &self.reads.record else { return Ok(None) };
        let reply = self.read(Some(get), record).await?.filter(|reply| reply.status.is_success() && !reply.is_html());
        let key = record.key.as_str().into();
        let mut names = get.lookup_values(&self.scope(&key, record.payload, record.id));
        names.extend(get.reads("key").is_used().then(|| key.clone()));
        Ok(reply.and_then(|reply| {
            let shown = String::from_utf8_lossy(&reply.body).to_lowercase();
            let shows_name = names.iter().all(|name| shown.contains(json::plain(name).trim().to_lowercase().as_str()));
            shows_name.then(|| Digest::of(&reply.body))
        }))
    }

    async fn write(&self, operation: Operation, record: Outgoing<'_>) -> Result<TargetRecord> {
        self.send(operation, record, None).await
    }

    async fn write_if_unchanged(&self, operation: Operation, record: Outgoing<'_>, etag: &str) -> Result<TargetRecord> {
        self.send(operation, record, Some(etag)).await
    }
}

/// What an OData envelope holds, or else the document itself.
fn without_envelope(document: &Value) -> &Value {
    let is_annotation = |name: &str| name.starts_with('@') || name.starts_with("odata.");
    let mut members = document.as_object().into_iter().flatten().filter(|(name, _)| !is_annotation(name));
    match (members.next(), members.next()) {
        (Some((name, list @ Value::Array(_))), None) if name == "value" => list,
        (Some((name, inner)), None) if name == "d" => {
            inner.get("results").filter(|list| list.is_array()).unwrap_or(inner)
        }
        _ => document,
    }
}
