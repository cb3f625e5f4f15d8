//! A generic web shop, to which records are written.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::catalog::Integrity;
use crate::{ListFaults, Reply, Request, Service, Simulated, lock, plain_text};

/// A web shop with JSON collections at `/api/{collection}`.
///
/// | Request | The client brings ids | The shop assigns ids |
/// |---|---|---|
/// | `GET ?field=value` | an array of the matches | the same |
/// | `POST` | 405 | 201 and a new record with a numeric `id`, every time |
/// | `PUT /{id}` | creates (201) or replaces (200) | merges, or 404 |
/// | `PATCH /{id}` | merges, or 404 | the same |
/// | `GET /{id}`, `DELETE /{id}` | 200 and 204, or 404 | the same |
///
/// [`Collection::paged`] and [`Collection::with_etags`] add paging and conditional writes.
pub type Shop = Simulated<Database>;

/// Locked for a whole request, so that no record can go between a check and the write that it allows.
#[derive(Default)]
pub struct Database(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    collections: BTreeMap<String, Collection>,
    integrity: Option<Integrity>,
    /// First segments of paths below which the same API is served.
    prefixes: Vec<String>,
}

impl Shop {
    pub fn start() -> io::Result<Self> {
        Self::serve(|_| Database::default())
    }

    /// Adds a collection whose records are stored as they are sent, under the id in the path.
    pub fn with_client_ids(&self, name: &str) -> Collection {
        self.add(name, None)
    }

    /// Adds a collection that numbers its records from 1.
    pub fn with_assigned_ids(&self, name: &str) -> Collection {
        self.add(name, Some(0))
    }

    /// Serves the same records at `/PREFIX/api` too, as a shop does with several versions of its API.
    pub fn also_under(&self, prefix: &str) {
        lock(&self.service.0).prefixes.push(prefix.to_owned());
    }

    pub(crate) fn enforce(&self, integrity: Integrity) {
        lock(&self.service.0).integrity = Some(integrity);
    }

    fn add(&self, name: &str, last_id: Option<u64>) -> Collection {
        let collection = Collection(Arc::new(Mutex::new(Records { last_id, ..Records::default() })));
        lock(&self.service.0).collections.insert(name.to_owned(), collection.clone());
        collection
    }
}

impl Service for Database {
    fn handle(&self, request: &Request, faults: &ListFaults) -> Reply {
        let mut segments = request.segments();
        let Contents { collections, integrity, prefixes } = &*lock(&self.0);
        if segments.first().is_some_and(|first| prefixes.contains(first)) {
            segments.remove(0);
        }
        let found = match &segments[..] {
            _ if request.method == "GET" && request.path.trim_matches('/') == "api" => {
                return Reply::json(200, json!({"collections": collections.keys().collect::<Vec<_>>()}));
            }
            [api, name] | [api, name, _] if api == "api" => collections.get_key_value(name),
            _ => None,
        };
        let Some((name, collection)) = found else { return Reply::error(404, "There is no such route") };
        let id = segments.get(2).map(String::as_str).filter(|id| !id.is_empty());
        if let Some(refusal) = integrity.as_ref().and_then(|it| it.refusal(collections, name, id, request)) {
            return refusal;
        }
        let mut records = lock(&collection.0);
        let folded = id.filter(|_| records.ignores_case).map(str::to_lowercase);
        let id = folded.as_deref().or(id);
        let outcome = match (request.method.as_str(), id) {
            ("GET", None) if faults.empty => Ok(Reply::json(200, "[]")),
            ("GET", None) => Ok(records.search(request)),
            ("POST", None) if records.last_id.is_some() => records.create(request),
            ("GET", Some(id)) => records.existing(id).map(|record| records.shown(200, record).rows(1)),
            ("PUT" | "PATCH" | "DELETE", Some(id)) if records.is_stale(id, request) => {
                Err(Reply::error(412, "The record has changed"))
            }
            ("PUT" | "PATCH", Some(id)) => records.write(id, request),
            ("DELETE", Some(id)) => records.by_id.remove(id).map(|_| Reply::empty(204)).ok_or_else(not_found),
            _ => Err(Reply::error(405, "The method is not allowed here")),
        };
        outcome.unwrap_or_else(|refusal| refusal)
    }
}

/// One collection of a [`Shop`]. Clones share the records.
#[derive(Clone)]
pub struct Collection(Arc<Mutex<Records>>);

impl Collection {
    /// Answers 400 to an update that holds this field, even with its present value. Replacing keeps it.
    pub fn create_only(&self, field: &str) {
        lock(&self.0).create_only.push(field.to_owned());
    }

    /// Takes ids that differ only in letter case for one record, as a shop on MySQL does. It is kept in lower case.
    pub fn ignore_case(&self) {
        lock(&self.0).ignores_case = true;
    }

    /// Lists `size` records at a time, by `?page=N` from 1, and counts all in `X-Total-Count`.
    pub fn paged(&self, size: usize) {
        lock(&self.0).page_size = Some(size);
    }

    /// Gives each record a strong `ETag`, and answers 412 to a write whose `If-Match` is another.
    pub fn with_etags(&self) {
        lock(&self.0).has_etags = true;
    }

    /// Answers 422 with `message` to writes whose resulting record matches, in place of any earlier rule.
    /// The rule must not use the collection.
    pub fn refuse(&self, message: &str, rule: impl Fn(&Value) -> bool + Send + 'static) {
        lock(&self.0).refusal = Some((message.to_owned(), Box::new(rule)));
    }

    /// Lets the shop fill in fields of its own on each write.
    pub fn derive(&self, fill_in: fn(&mut Value)) {
        lock(&self.0).fill_in = Some(fill_in);
    }

    pub fn accept_all(&self) {
        lock(&self.0).refusal = None;
    }

    pub fn get(&self, id: impl ToString) -> Option<Value> {
        lock(&self.0).by_id.get(&id.to_string()).cloned()
    }

    /// All records by id.
    pub fn records(&self) -> BTreeMap<String, Value> {
        lock(&self.0).by_id.clone()
    }

    /// The records whose field has this value, compared as text.
    pub fn find(&self, field: &str, value: &str) -> Vec<Value> {
        lock(&self.0).by_id.values().filter(|record| has(record, field, value)).cloned().collect()
    }

    pub fn len(&self) -> usize {
        lock(&self.0).by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Stores a record without any check, as the shop's staff might. Assigned ids are numbers, and go on above it.
    pub fn insert(&self, id: impl ToString, mut record: Value) {
        let (id, mut records) = (id.to_string(), lock(&self.0));
        if let Some(last_id) = &mut records.last_id {
            let number: u64 = id.parse().expect("assigned ids are numbers");
            *last_id = number.max(*last_id);
            record["id"] = number.into();
        }
        records.by_id.insert(id, record);
    }

    /// Changes fields without any check, as the shop's staff might.
    pub fn edit(&self, id: impl ToString, changes: Value) {
        let mut records = lock(&self.0);
        let record = records.by_id.get_mut(&id.to_string()).expect("the record exists");
        changes.as_object().into_iter().flatten().for_each(|(field, value)| record[field] = value.clone());
    }

    pub fn remove(&self, id: impl ToString) -> Option<Value> {
        lock(&self.0).by_id.remove(&id.to_string())
    }
}

type Rule = Box<dyn Fn(&Value) -> bool + Send>;

#[derive(Default)]
struct Records {
    by_id: BTreeMap<String, Value>,
    /// `None` if the client brings the ids.
    last_id: Option<u64>,
    create_only: Vec<String>,
    ignores_case: bool,
    page_size: Option<usize>,
    has_etags: bool,
    refusal: Option<(String, Rule)>,
    fill_in: Option<fn(&mut Value)>,
}

impl Records {
    fn search(&self, request: &Request) -> Reply {
        let filters = || request.query.iter().filter(|(field, _)| self.page_size.is_none() || field != "page");
        let matches = |record: &&Value| filters().all(|(field, value)| has(record, field, value));
        let found: Vec<_> = self.by_id.values().filter(matches).collect();
        let Some(size) = self.page_size else { return Reply::json(200, json!(found)).rows(found.len()) };
        let Ok(page @ (None | Some(1..))) = request.whole_number("page") else {
            return Reply::error(400, "Pages are numbered from 1");
        };
        let rows = found.chunks(size).nth(page.unwrap_or(1) - 1).unwrap_or_default();
        Reply::json(200, json!(rows)).rows(rows.len()).header("x-total-count", found.len().to_string())
    }

    fn shown(&self, status: u16, record: &Value) -> Reply {
        let reply = Reply::json(status, record);
        if self.has_etags { reply.header("etag", etag(record)) } else { reply }
    }

    fn is_stale(&self, id: &str, request: &Request) -> bool {
        let is_met = |tag: &str| self.by_id.get(id).is_some_and(|record| tag == "*" || tag == etag(record));
        self.has_etags && !request.header("if-match").is_none_or(is_met)
    }

    fn existing(&self, id: &str) -> Result<&Value, Reply> {
        self.by_id.get(id).ok_or_else(not_found)
    }

    fn create(&mut self, request: &Request) -> Result<Reply, Reply> {
        let id = self.last_id.unwrap_or(0) + 1;
        let mut record = body(request)?;
        record["id"] = id.into();
        let reply = self.store(&id.to_string(), record, 201)?;
        self.last_id = Some(id);
        Ok(reply.header("location", format!("{}/{id}", request.raw_path.trim_end_matches('/'))))
    }

    fn write(&mut self, id: &str, request: &Request) -> Result<Reply, Reply> {
        let sent = body(request)?;
        let assigns_ids = self.last_id.is_some();
        let replaces = request.method == "PUT" && !assigns_ids;
        if replaces && !self.by_id.contains_key(id) {
            return self.store(id, sent, 201);
        }
        let mut record = self.existing(id)?.as_object().cloned().unwrap_or_default();
        if let Some(field) = self.create_only.iter().find(|field| sent.get(field).is_some()) {
            return Err(Reply::error(400, format!("The field {field} cannot be updated")));
        }
        record.retain(|field, _| !replaces || self.create_only.contains(field));
        let changes = sent.as_object().into_iter().flatten().filter(|(field, _)| !assigns_ids || *field != "id");
        record.extend(changes.map(|(field, value)| (field.clone(), value.clone())));
        self.store(id, record.into(), 200)
    }

    fn store(&mut self, id: &str, mut record: Value, status: u16) -> Result<Reply, Reply> {
        if let Some((message, _)) = self.refusal.as_ref().filter(|(_, rule)| rule(&record)) {
            return Err(Reply::error(422, message));
        }
        if let Some(fill_in) = self.fill_in {
            fill_in(&mut record);
        }
        let reply = self.shown(status, &record);
        self.by_id.insert(id.to_owned(), record);
        Ok(reply)
    }
}

fn body(request: &Request) -> Result<Value, Reply> {
    if !request.header("content-type").is_some_and(|it| it.starts_with("application/") && it.contains("json")) {
        return Err(Reply::error(415, "The content type must be JSON"));
    }
    request.json().filter(Value::is_object).ok_or_else(|| Reply::error(400, "The body must be a JSON object"))
}

fn etag(record: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    record.to_string().hash(&mut hasher);
    format!("\"{:016x}\"", hasher.finish())
}

fn has(record: &Value, field: &str, value: &str) -> bool {
    record.get(field).is_some_and(|held| plain_text(held) == value)
}

fn not_found() -> Reply {
    Reply::error(404, "There is no such record")
}
