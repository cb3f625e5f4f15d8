use std::collections::BTreeMap;
use std::io;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use crate::odata::{self, Dialect};
use crate::server::{ListFaults, Reply, Service};
use crate::{Entity, ODataOptions, Request, RestOptions, Server, Table, lock, rest};

/// A company's tables by name.
pub(crate) type Company = BTreeMap<String, Table>;

/// An ERP with any number of companies. Only OData takes writes.
///
/// | Path | Serves |
/// |---|---|
/// | `/{company}/odata/v4`, `/{company}/odata/v2` | see [`ODataOptions`] |
/// | `/{company}/rest/{entity}` | see [`RestOptions`] |
pub struct Erp {
    server: Server,
    books: Arc<Books>,
}

#[derive(Default)]
struct Books {
    companies: Mutex<BTreeMap<String, Company>>,
    odata: Mutex<ODataOptions>,
    rest: Mutex<RestOptions>,
    /// Held by each write, which checks before it changes and may be rolled back.
    writing: Mutex<()>,
}

impl Erp {
    pub fn start() -> io::Result<Self> {
        let books = Arc::new(Books::default());
        Ok(Self { server: Server::start(books.clone())?, books })
    }

    /// Creates an empty table, and its company if that is new.
    pub fn table(&self, company: &str, entity: Entity) -> Table {
        let name = entity.name.clone();
        let table = Table::new(entity, self.clock().clone());
        lock(&self.books.companies).entry(company.to_owned()).or_default().insert(name, table.clone());
        table
    }

    /// Changes how OData is served, from the next request on.
    pub fn odata(&self, change: impl FnOnce(&mut ODataOptions)) {
        change(&mut lock(&self.books.odata));
    }

    /// Changes how REST is served, from the next request on.
    pub fn rest(&self, change: impl FnOnce(&mut RestOptions)) {
        change(&mut lock(&self.books.rest));
    }
}

impl Deref for Erp {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Service for Books {
    fn handle(&self, request: &Request, faults: &ListFaults) -> Reply {
        let segments = request.segments();
        let segments: Vec<_> = segments.iter().map(String::as_str).collect();
        let Some(company) = segments.first().and_then(|name| lock(&self.companies).get(*name).cloned()) else {
            return Reply::error(404, "There is no such company");
        };
        match &segments[1..] {
            ["odata", version @ ("v2" | "v4"), path @ ..] => {
                let dialect = if *version == "v2" { Dialect::V2 } else { Dialect::V4 };
                let root = request.origin() + &request.raw_path.split('/').take(4).collect::<Vec<_>>().join("/");
                let options = lock(&self.odata).clone();
                let _turn = (request.method != "GET").then(|| lock(&self.writing));
                odata::Call { request, faults, company: &company, options, dialect, root }.answer(path)
            }
            _ if request.method != "GET" => Reply::error(405, "This service is read-only").header("allow", "GET"),
            ["rest", entity, key @ ..] if company.contains_key(*entity) => {
                let options = lock(&self.rest).clone();
                rest::answer(request, faults, &company[*entity], &options, key)
            }
            _ => Reply::error(404, "There is no such resource"),
        }
    }
}
