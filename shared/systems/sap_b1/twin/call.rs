//! One request of a session: routing, writes and errors.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Database, Key, Kind, Merge, SUBSCRIPTIONS, SapOptions, SetSchema, metadata, subscriptions};
use crate::odata::{self, parser};
use crate::{Entity, ListFaults, Reply, Request, Type, encode, plain_text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

impl Version {
    pub(super) fn root(self) -> &'static str {
        if self == Self::V1 { "/b1s/v1/" } else { "/b1s/v2/" }
    }

    pub(super) fn annotation(self, name: &str) -> String {
        match (self, name) {
            (Self::V1, "context") => "odata.metadata".into(),
            (Self::V1, _) => format!("odata.{name}"),
            (Self::V2, _) => format!("@odata.{name}"),
        }
    }
}

#[derive(Debug)]
pub(super) struct Refusal {
    status: u16,
    code: i32,
    text: String,
}

impl Refusal {
    pub(super) fn new(status: u16, code: i32, text: impl Into<String>) -> Self {
        Self { status, code, text: text.into() }
    }

    pub(super) fn malformed(text: impl Into<String>) -> Self {
        Self::new(400, -1000, text)
    }

    pub(super) fn invalid(text: impl Into<String>) -> Self {
        Self::new(400, -5002, text)
    }

    pub(super) fn query(text: String) -> Self {
        Self::new(400, 201, format!("Query string error - {text}"))
    }

    pub(super) fn not_found() -> Self {
        Self::new(404, -2028, "No matching records found (ODBC -2028)")
    }

    pub(super) fn not_allowed() -> Self {
        Self::new(400, -5006, "The requested action is not supported for this object.")
    }

    pub(super) fn unknown_path() -> Self {
        Self::new(400, 200, "Unrecognized resource path.")
    }

    pub(super) fn reply(&self, version: Version) -> Reply {
        let Self { status, code, text } = self;
        let error = match version {
            Version::V1 => json!({"code": code, "message": {"lang": "en-us", "value": text}}),
            Version::V2 => json!({"code": code.to_string(), "message": text, "details": [{"code": "", "message": ""}]}),
        };
        Reply::json(*status, json!({"error": error}))
    }
}

pub(super) type Answer = Result<Reply, Refusal>;

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub request: &'a Request,
    pub faults: &'a ListFaults<'a>,
    pub options: &'a SapOptions,
    pub version: Version,
    pub in_batch: bool,
    pub violations: &'a std::sync::Mutex<Vec<String>>,
}

impl Call<'_> {
    pub(super) fn violation(&self, what: &str) {
        crate::lock(self.violations).push(format!("{} {}: {what}", self.request.method, self.request.path));
    }

    /// A request that is wrong whatever the data counts as a violation.
    pub(super) fn conclude(&self, answer: Answer) -> Reply {
        answer.unwrap_or_else(|refusal| {
            if matches!(refusal.code, 200 | 201 | -1000) {
                self.violation(&refusal.text);
            }
            refusal.reply(self.version)
        })
    }

    pub(super) fn method(&self) -> &str {
        let overridden = self.request.header("x-http-method-override").filter(|_| self.request.method == "POST");
        overridden.unwrap_or(&self.request.method)
    }

    pub(super) fn flag(&self, header: &str) -> bool {
        self.request.header(header).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub(super) fn body(&self) -> Result<Value, Refusal> {
        self.request.json().ok_or_else(|| Refusal::malformed("Bad request content: it is not JSON"))
    }

    pub(super) fn merge(&self) -> Merge {
        Merge { replaces_collections: self.flag("b1s-replacecollectionsonpatch"), privileged: false }
    }

    /// The name, key predicate and action of `Orders(1)/Close`.
    pub(super) fn target(&self) -> (String, Option<String>, String) {
        let segments = self.request.segments();
        let resource = segments.get(2).map_or("", String::as_str);
        let keyed = resource.strip_suffix(')').and_then(|it| it.split_once('('));
        let (name, key) = keyed.map_or((resource, None), |(name, key)| (name, Some(key.to_owned())));
        (name.into(), key, segments.get(3..).unwrap_or_default().join("/"))
    }

    pub(super) fn answer(&self, database: &mut Database) -> Answer {
        let (set, key, action) = self.target();
        match (self.method(), set.as_str()) {
            ("GET", "") => {
                let sets = database.sets.keys().map(|name| json!({"name": name, "kind": "EntitySet", "url": name}));
                return Ok(Reply::json(200, json!({"value": sets.collect::<Value>()})));
            }
            ("GET", "$metadata") => {
                return Ok(Reply::new(200, "application/xml", metadata::xml(database, self.version)));
            }
            ("POST", "$batch") if !self.in_batch => return self.batch(database),
            ("GET" | "POST", "CompanyService_GetAdminInfo") => {
                let enabled = if database.webhooks_enabled { "tYES" } else { "tNO" };
                return Ok(Reply::json(200, json!({"CompanyName": database.name, "EnableWebhook": enabled})));
            }
            ("POST", "CompanyService_UpdateAdminInfo") => {
                let body = self.body()?;
                let switch = body["AdminInfo"]["EnableWebhook"].as_str();
                database.webhooks_enabled = switch.map_or(database.webhooks_enabled, |switch| switch == "tYES");
                return Ok(Reply::empty(204));
            }
            ("GET" | "POST", subscriptions::CATALOG) if !self.in_batch => return Ok(subscriptions::catalog(database)),
            (_, SUBSCRIPTIONS) if self.in_batch => return Err(Refusal::not_allowed()),
            _ => {}
        }
        let shape = database.set(&set)?.shape.clone();
        let key = key.map(|text| parse_key(&text, &shape)).transpose()?;
        match (self.method(), key, action.as_str()) {
            ("GET", None, "" | "$count") => return self.list(database.set(&set)?, action == "$count"),
            ("GET", Some(key), "") => return self.entity(200, &shape, &database.row(&set, &key)?),
            ("POST", None, "") => return self.post(database, &shape),
            ("PATCH" | "MERGE", Some(key), "") => {
                let mut row = self.current(database, &set, &key)?;
                self.merge().apply(&shape.fields, &mut row, &self.body()?)?;
                database.update(&set, &key, row, "U")?;
            }
            ("DELETE", Some(key), "") => {
                self.current(database, &set, &key)?;
                database.delete(&set, &key)?;
            }
            ("POST", Some(key), "Cancel" | "Close") => {
                self.current(database, &set, &key)?;
                database.close(&set, &key, action == "Cancel")?;
            }
            _ => return Err(Refusal::unknown_path()),
        }
        Ok(Reply::empty(204))
    }

    /// The row, unless `If-Match` names another version of it.
    fn current(&self, database: &Database, set: &str, key: &Key) -> Result<Value, Refusal> {
        let row = database.row(set, key)?;
        match self.request.header("if-match").zip(row.get("DataVersion")) {
            None | Some(("*", _)) => {}
            Some((tag, _)) if self.in_batch || !tag.starts_with("W/") => self.violation("this If-Match is ignored"),
            Some((tag, version)) if tag == etag(version) => {}
            Some(_) => return Err(Refusal::new(412, -2039, "Another user or another operation modified data")),
        }
        Ok(row)
    }

    fn post(&self, database: &mut Database, shape: &SetSchema) -> Answer {
        let mut row = database.prepare(&shape.set, &self.body()?, self.merge())?;
        if shape.is_document() {
            database.check_document(&shape.set, &row)?;
        }
        if database.needs_approval.contains(&shape.set) {
            let drafts = match &*shape.type_name {
                "StockTransfer" => "StockTransferDrafts",
                "Payment" => "PaymentDrafts",
                _ => "Drafts",
            };
            if let Some(code) = database.object_code(&shape.set) {
                row["DocObjectCode"] = code.into();
            }
            let draft = database.copy_document(row, drafts)?;
            let location = self.location(&database.sets[drafts].shape, &draft);
            return Ok(Refusal::not_found().reply(self.version).header("location", location));
        }
        self.created(shape, &database.create(&shape.set, row))
    }

    pub(super) fn created(&self, shape: &SetSchema, row: &Value) -> Answer {
        let reply = match self.request.header("prefer").is_some_and(|it| it.contains("return-no-content")) {
            true => Reply::empty(204).header("preference-applied", "return-no-content"),
            false => self.entity(201, shape, row)?,
        };
        Ok(reply.header("location", self.location(shape, row)))
    }

    fn location(&self, shape: &SetSchema, row: &Value) -> String {
        let literal = |name: &str| match &row[name] {
            Value::String(text) => format!("'{}'", encode(&text.replace('\'', "''"))),
            number => number.to_string(),
        };
        let key = match shape.key() {
            [only] => literal(&only.name),
            parts => parts.iter().map(|it| format!("{}={}", it.name, literal(&it.name))).collect::<Vec<_>>().join(","),
        };
        let origin = self.request.origin();
        format!("{origin}{}{}({key})", self.version.root(), shape.set)
    }
}

/// As long as the real SHA-1, and like it a function of the version alone.
pub(super) fn etag(version: &Value) -> String {
    format!("W/\"{}\"", hex::encode_upper(&Sha256::digest(plain_text(version))[..20]))
}

pub(super) fn parse_key(text: &str, shape: &SetSchema) -> Result<Key, Refusal> {
    let entity = shape.key().iter().fold(Entity::new(&shape.set), |entity, field| {
        entity.key(&field.name, if matches!(field.kind, Kind::Int) { Type::Int32 } else { Type::String })
    });
    parser::key(text, &entity, odata::Version::V4).map_err(Refusal::query)
}
