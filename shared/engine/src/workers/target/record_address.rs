//! How a route names its records in the target: by the request that removes one, and by the one that looks one up.
//!
//! Two records with the same address are one record, whichever route, connection or key they come from.

use erpsync_core::config::{Request, Target};
use icu_normalizer::DecomposingNormalizerBorrowed;
use percent_encoding::percent_decode_str;

use crate::base::{
    Config, Connection, Digest, Error, Key, Lane, Mapping, Outgoing, Removal, Result, Scope, Template, Value, Writes,
    json,
};
use crate::records::{Dependency, DependencyKind, PartitionRef};

/// The variables by which a request can name a record.
const RECORD: [&str; 3] = ["id", "key", "payload"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RecordAddress {
    /// Equal only for what is certainly one record: the whole request and the account are the same.
    pub exact: Digest,
    /// A digest of the part that names the record, as it is spelled.
    pub spelled: Digest,
    /// Equal for all that may be one record. Targets ignore letter case, accents, outer blanks or leading zeros, and
    /// answer under several host names and API versions.
    pub loose: Digest,
}

/// Computes the addresses of one partition's records.
pub(crate) struct Addressing {
    pub system: Digest,
    /// Changes when the address of a delivered record may change.
    pub rule: Digest,
    /// Equal for partitions that name records by the same requests to the same account, so that only names can differ.
    pub manner: Digest,
    /// Whether a record's address comes from its payload, so that it can change while the id stays.
    pub follows_payload: bool,
    base: String,
    account: Digest,
    partition: Value,
    record: Option<Naming>,
    lookup: Option<Naming>,
}

enum Naming {
    /// The request that removes it or looks it up.
    Request(Box<ParsedRequest>),
    /// The id, within this collection.
    Id(String),
    /// The payload fields that an entity is matched by, in a store view if there is one.
    Fields { entity: String, fields: Vec<String>, store: Option<String> },
}

struct ParsedRequest {
    path: Template,
    path_names_record: bool,
    parameters: Vec<(String, Template)>,
    headers: Vec<(String, Template)>,
    body: Option<Mapping>,
}

impl Addressing {
    pub(crate) fn of(config: &Config, place: PartitionRef<'_>, target: &Target, lane: &Lane) -> Result<Self> {
        let connection = &config.connections[&target.connection];
        let base = base(connection).replace("${partition}", &lane.partition);
        let record = match (&target.delete, removed_from(target)) {
            (Some(delete), _) => Some(Naming::of_request(delete)?),
            (None, collection) => collection.map(|collection| Naming::Id(collection.to_owned())),
        };
        let lookup = match &target.writes {
            Writes::Create { find: Some(find), .. } => Some(Naming::of_request(find)?),
            Writes::Entity { entity, matches, .. } if !matches.is_empty() => {
                Some(Naming::Fields { entity: entity.clone(), fields: matches.clone(), store: target.store.clone() })
            }
            _ => None,
        };
        let follows_payload = match &target.writes {
            Writes::Upsert(upsert) => ParsedRequest::parse(upsert)?.is_addressed_by_payload(),
            _ => false,
        };
        let query = connection.url.split_once('?').map(|(_, query)| query);
        let account = Digest::of_json(&(&connection.auth, &connection.headers, query));
        let find = if let Writes::Create { find, .. } = &target.writes { find.as_deref() } else { None };
        let reads_partition = record.iter().chain(&lookup).any(Naming::reads_partition);
        let partition = reads_partition.then_some(place.partition);
        Ok(Self {
            manner: Digest::of_json(&(account, &base, &target.delete, find, &target.store, partition)),
            system: system(config, lane),
            rule: Digest::of_json(&(&base, &target.delete, removed_from(target), &target.writes)),
            follows_payload,
            account,
            partition: place.partition.into(),
            base,
            record,
            lookup,
        })
    }

    /// Whether the route removes or looks up records at all.
    pub(crate) fn names_records(&self) -> bool {
        self.record.is_some() || self.lookup.is_some()
    }

    /// `None` if the route never removes a record, or the record lacks what names it.
    pub(crate) fn of_record(&self, record: Outgoing<'_>) -> Option<RecordAddress> {
        self.address("record", self.record.as_ref()?, record)
    }

    /// `None` if the route looks nothing up, or the record lacks what it is looked up by.
    pub(crate) fn of_lookup(&self, record: Outgoing<'_>) -> Option<RecordAddress> {
        self.address("lookup", self.lookup.as_ref()?, record)
    }

    fn address(&self, purpose: &str, naming: &Naming, record: Outgoing<'_>) -> Option<RecordAddress> {
        let (path, name, rest) = match naming {
            Naming::Id(collection) => (format!("{collection}/{}", text(record.id?)), Vec::new(), Value::Null),
            Naming::Fields { entity, fields, store } => {
                let values: Vec<&Value> = fields.iter().map(|field| &record.payload[field]).collect();
                values.iter().find(|value| !value.is_null())?;
                (entity.clone(), values.into_iter().map(text).collect(), json!([fields, store]))
            }
            Naming::Request(request) => {
                let key = Value::from(record.key.as_str());
                let scope = Scope::new().with("payload", record.payload).with("key", &key);
                request
                    .render(&scope.with("id", record.id.unwrap_or(&Value::Null)).with("partition", &self.partition))?
            }
        };
        let segments = self.base.split('/').chain(path.split('/')).filter(|segment| !segment.is_empty());
        let decoded = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned());
        let mut parts: Vec<String> = decoded.collect();
        let located = loosely(parts.iter().map(String::as_str));
        let folded: Vec<String> = located.into_iter().chain(name.iter().map(|part| fold(part))).collect();
        parts.extend(name);
        Some(RecordAddress {
            exact: Digest::of_json(&(purpose, &parts, rest, self.account)),
            spelled: Digest::of_json(&(purpose, &parts)),
            loose: Digest::of_json(&(purpose, folded)),
        })
    }
}

/// Equal for all lanes that write to one company on one host.
pub(super) fn system(config: &Config, lane: &Lane) -> Digest {
    let base = base(&config.connections[&lane.connection]).replace("${partition}", &lane.partition);
    Digest::of_json(&(loosely(base.split('/')).first(), &lane.partition))
}

/// Whether records of these two targets can have the same address.
pub(crate) fn may_share(config: &Config, one: &Target, other: &Target) -> bool {
    let collections = |target: &Target| {
        let lookup = match &target.writes {
            Writes::Create { find, .. } => find.as_ref().map(|find| fixed_part(&find.path)),
            Writes::Entity { entity, matches, .. } => (!matches.is_empty()).then_some(entity.as_str()),
            Writes::Upsert(_) => None,
        };
        let base = base(&config.connections[&target.connection]);
        [removed_from(target), lookup].map(|path| Some(loosely(base.split('/').chain(path?.split('/')))))
    };
    collections(one).into_iter().zip(collections(other)).any(|(one, other)| one.is_some() && one == other)
}

/// The collection from which the target deletes records, or in which it marks them as removed.
fn removed_from(target: &Target) -> Option<&str> {
    let removes = [&target.on_delete, &target.on_unreleased].into_iter().any(|removal| *removal != Removal::Keep);
    match (&target.delete, &target.writes) {
        (Some(delete), _) => Some(fixed_part(&delete.path)),
        _ if !removes => None,
        (_, Writes::Entity { entity, .. }) => Some(entity),
        (_, Writes::Upsert(upsert)) => Some(fixed_part(&upsert.path)),
        (_, Writes::Create { update, .. }) => update.as_ref().map(|update| fixed_part(&update.path)),
    }
}

fn base(connection: &Connection) -> &str {
    connection.url.split('?').next().unwrap_or_default().trim_end_matches('/')
}

/// A path up to its first expression or its query.
fn fixed_part(path: &str) -> &str {
    path.split(['$', '?']).next().unwrap_or_default()
}

/// The host and the segments of a URL, without what may differ between two URLs of one API.
fn loosely<'a>(segments: impl Iterator<Item = &'a str>) -> Vec<String> {
    let is_version = |segment: &str| {
        let number = segment.strip_prefix(['v', 'V']).unwrap_or_default();
        !number.is_empty() && number.chars().all(|it| it.is_ascii_digit() || it == '.')
    };
    let mut segments = segments.filter(|segment| !segment.is_empty()).skip_while(|scheme| scheme.ends_with(':'));
    let host = segments.next().unwrap_or_default().to_lowercase();
    let host = host.trim_start_matches("www.").trim_end_matches(":443").trim_end_matches(":80");
    let host = host.replace("localhost", "127.0.0.1").replace("[::1]", "127.0.0.1");
    [host].into_iter().chain(segments.filter(|segment| !is_version(segment)).map(fold)).collect()
}

impl Naming {
    fn reads_partition(&self) -> bool {
        let Self::Request(request) = self else { return false };
        let named = request.parameters.iter().chain(&request.headers).map(|(_, value)| value);
        named.chain([&request.path]).any(|template| template.reads("partition").is_used())
            || request.body.as_ref().is_some_and(|body| body.reads("partition").is_used())
    }

    fn of_request(request: &Request) -> Result<Self> {
        Ok(Self::Request(Box::new(ParsedRequest::parse(request)?)))
    }
}

impl ParsedRequest {
    fn parse(request: &Request) -> Result<Self> {
        let template = |text: &str| Template::parse(text).map_err(Error::invalid);
        let named = |name: &String, text: &str| Ok((name.clone(), template(text)?));
        // A `?` within an expression does not begin the query.
        let ends = request.path.match_indices('?').map(|(at, _)| at).chain([request.path.len()]);
        let without_query = ends.into_iter().find_map(|end| Template::parse(&request.path[..end]).ok());
        Ok(Self {
            path: template(&request.path)?,
            path_names_record: without_query.is_some_and(|path| RECORD.iter().any(|name| path.reads(name).is_used())),
            parameters: request.query.iter().map(|(name, text)| named(name, text)).collect::<Result<_>>()?,
            headers: request.headers.iter().map(|(name, text)| named(name, text)).collect::<Result<_>>()?,
            body: request.body.as_ref().map(Mapping::parse).transpose().map_err(Error::invalid)?,
        })
    }

    fn is_addressed_by_payload(&self) -> bool {
        let url = || self.parameters.iter().map(|(_, value)| value).chain([&self.path]);
        let reads = |name: &str| url().any(|template| template.reads(name).is_used());
        reads("payload") && !reads("id") && !reads("key")
    }

    /// Returns the path, the other parts that name the record, and the remainder of the request.
    fn render(&self, scope: &Scope<'_>) -> Option<(String, Vec<String>, Value)> {
        let url = self.path.url(scope).ok()?;
        let (path, query) = url.split_once('?').unwrap_or((&url, ""));
        let mut parameters = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            parameters.push([name, value].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()));
        }
        for (name, value) in &self.parameters {
            parameters.push([name.clone(), text(&value.value(scope).ok()?)]);
        }
        parameters.sort();
        let headers: Vec<Value> = self.headers.iter().map(|(name, it)| json!([name, it.value(scope).ok()])).collect();
        let body = self.body.as_ref().map(|body| body.apply(scope)).transpose().ok()?;
        let mut name = Vec::new();
        if !self.path_names_record {
            name.extend(parameters.iter().flatten().cloned().chain(body.iter().map(text)));
            let by_record = |it: &&Template| RECORD.iter().any(|name| it.reads(name).is_used());
            name.extend(self.headers.iter().map(|(_, it)| it).filter(by_record).filter_map(|it| it.text(scope).ok()));
        }
        Some((path.to_owned(), name, json!([parameters, headers, body])))
    }
}

/// `7` and `"7"` name the same record.
fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn fold(name: &str) -> String {
    let is_accent = |letter: &char| ('\u{300}'..='\u{36f}').contains(letter);
    let letters = DecomposingNormalizerBorrowed::new_nfd().normalize(name.trim().trim_start_matches('0'));
    letters.chars().filter(|letter| !is_accent(letter)).flat_map(char::to_lowercase).collect()
}

/// The collections of the register, which a lane shares with all others that write to the same system.
pub(super) fn register_collections(config: &Config, lane: &Lane) -> [String; 2] {
    [DependencyKind::Holder, DependencyKind::Address]
        .map(|kind| address_dependency(kind, system(config, lane), Digest(0)).collection())
}

pub(crate) fn address_dependency(kind: DependencyKind, system: Digest, address: Digest) -> Dependency {
    Dependency::new(kind, PartitionRef { route: &system.to_string(), partition: "" }, Key::new(address.to_string()))
}
