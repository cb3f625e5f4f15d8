//! Derives side-effect-free GETs from a target's write requests, to test whether the API works or a record exists.

use erpsync_config::system::reads;
use erpsync_core::config::{self, Writes};

use crate::Result;
use crate::rest::request::{Request, expressions};

#[derive(Default)]
pub(super) struct HarmlessReads {
    pub record: Option<Request>,
    pub collection: Option<Request>,
}

impl HarmlessReads {
    /// Some APIs act on a path whatever the method is. So only a collection on which the target itself uses two
    /// methods is read, and never with a query.
    pub(super) fn of(target: &config::Target) -> Result<Self> {
        let writes = match &target.writes {
            Writes::Upsert(upsert) => vec![upsert],
            Writes::Create { create, update, .. } => update.as_deref().into_iter().chain([create]).collect(),
            Writes::Entity { .. } => Vec::new(),
        };
        let paths: Vec<Path<'_>> = writes.into_iter().chain(&target.delete).map(Path::of).collect();
        let is_resource = |path: &&Path<'_>| {
            paths.iter().any(|other| other.collection == path.collection && other.request.method != path.request.method)
        };
        let Some(first) = paths.iter().find(is_resource) else { return Ok(Self::default()) };
        let record = paths.iter().filter(is_resource).find(|path| path.ends_in_record);
        Ok(Self {
            record: record.map(|path| get(path.whole, path.request)).transpose()?,
            collection: Some(get(first.collection, first.request)?),
        })
    }
}

/// A GET of the address that a record is updated at, if that ends in the record. A write that is itself a GET would be
/// repeated by it, and without its query, one that names the company there would read another's record.
pub(super) fn at_address(target: &config::Target) -> Result<Option<Request>> {
    let write = match &target.writes {
        Writes::Upsert(upsert) => Some(upsert),
        Writes::Create { update, .. } => update.as_deref(),
        Writes::Entity { .. } => None,
    };
    let names_company = |path: &Path<'_>| {
        let in_path = &path.request.path[path.whole.len()..];
        path.request.query.iter().map(|(_, value)| value.as_str()).chain([in_path]).any(|it| reads(it, "partition"))
    };
    let path = write.map(Path::of).filter(|it| it.ends_in_record && it.request.method != "GET" && !names_company(it));
    path.map(|path| get(path.whole, path.request)).transpose()
}

struct Path<'a> {
    request: &'a config::Request,
    /// Without the query.
    whole: &'a str,
    /// Up to where it names the record.
    collection: &'a str,
    ends_in_record: bool,
}

impl<'a> Path<'a> {
    fn of(request: &'a config::Request) -> Self {
        let found = expressions(&request.path);
        let masked = found.iter().fold(request.path.clone(), |text, (written, expression)| {
            let names_record = ["id", "key", "payload"].iter().any(|name| expression.reads(name).is_used());
            text.replace(written, &(if names_record { "\0" } else { "_" }).repeat(written.len()))
        });
        let masked = masked.split('?').next().unwrap_or_default();
        let before_record = masked.split('\0').next().unwrap_or_default().trim_end_matches(['/', '(', '\'']);
        Self {
            request,
            whole: &request.path[..masked.len()],
            collection: &request.path[..before_record.len()],
            ends_in_record: masked.trim_end_matches('/').rsplit('/').next().is_some_and(|last| last.contains('\0')),
        }
    }
}

fn get(path: &str, like: &config::Request) -> Result<Request> {
    let (method, path) = ("GET".to_owned(), path.to_owned());
    let get = config::Request { method, path, query: Vec::new(), headers: like.headers.clone(), body: None, ok: None };
    Request::parse(&get)
}
