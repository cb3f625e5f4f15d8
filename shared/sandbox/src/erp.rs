//! A generic ERP, whose tables are served as OData and as REST.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::odata::{self, Version};
use crate::{
    Clock, Entity, ListFaults, ODataOptions, Queue, QueueStyle, Reply, Request, RestOptions, Service, Simulated, Table,
    Type, lock, rest,
};

/// A company's tables by name.
pub(crate) type Company = BTreeMap<String, Table>;

const COMPANIES: &str = "Companies";

/// An ERP with any number of companies. Tables take writes only through OData.
///
/// | Path | Serves |
/// |---|---|
/// | `/{company}/odata/v4`, `/{company}/odata/v2` | see [`ODataOptions`] |
/// | `/{company}/rest/{entity}` | see [`RestOptions`] |
/// | `/{company}/rest/queues/{queue}` | see [`Queue`] |
/// | `/odata/v4/Companies`, `/odata/v2/Companies`, `/rest/Companies` | The companies, with `Code` and `Name`, paged like any table |
pub type Erp = Simulated<Books>;

#[derive(Default)]
pub struct Books {
    companies: Mutex<BTreeMap<String, Arc<Company>>>,
    /// What is served outside any company.
    directory: Arc<Company>,
    /// By company and name.
    queues: Mutex<BTreeMap<(String, String), Queue>>,
    odata: Mutex<ODataOptions>,
    rest: Mutex<RestOptions>,
    /// Held by each write, which checks before it changes and may be rolled back.
    writing: Mutex<()>,
}

impl Erp {
    pub fn start() -> io::Result<Self> {
        let listed = Entity::new(COMPANIES).key("Code", Type::String).field("Name", Type::String);
        let directory = Arc::new([(COMPANIES.to_owned(), Table::new(listed, Clock::default()))].into());
        Self::serve(|_| Books { directory, ..Books::default() })
    }

    /// Creates an empty table, and its company if that is new.
    pub fn table(&self, company: &str, entity: Entity) -> Table {
        let name = entity.name.clone();
        let table = Table::new(entity, self.clock().clone());
        self.change_company(company, |tables| _ = tables.insert(name, table.clone()));
        table
    }

    /// Creates an empty queue, and its company if that is new.
    pub fn queue(&self, company: &str, name: &str, style: QueueStyle) -> Queue {
        let queue = Queue::new(style, self.clock().clone());
        lock(&self.service.queues).insert((company.to_owned(), name.to_owned()), queue.clone());
        self.change_company(company, |_| {});
        queue
    }

    /// The list of companies. Each new company gets a row, and changing the rows changes only the list.
    pub fn companies(&self) -> &Table {
        &self.service.directory[COMPANIES]
    }

    /// Takes a company off the list, and answers 404 for all of it.
    pub fn remove_company(&self, company: &str) {
        self.companies().delete(company);
        lock(&self.service.companies).remove(company);
        lock(&self.service.queues).retain(|(owner, _), _| owner != company);
    }

    fn change_company(&self, name: &str, change: impl FnOnce(&mut Company)) {
        let mut companies = lock(&self.service.companies);
        let company = companies.entry(name.to_owned()).or_insert_with(|| {
            self.companies().put(json!({"Code": name, "Name": format!("Company {name}")}));
            Arc::default()
        });
        change(Arc::make_mut(company));
    }

    /// Changes how OData is served, from the next request on.
    pub fn odata(&self, change: impl FnOnce(&mut ODataOptions)) {
        change(&mut lock(&self.service.odata));
    }

    /// Changes how REST is served, from the next request on.
    pub fn rest(&self, change: impl FnOnce(&mut RestOptions)) {
        change(&mut lock(&self.service.rest));
    }
}

impl Service for Books {
    fn handle(&self, request: &Request, faults: &ListFaults) -> Reply {
        let segments = request.segments();
        let segments: Vec<_> = segments.iter().map(String::as_str).collect();
        let named = segments.first().and_then(|name| lock(&self.companies).get(*name).cloned());
        let (company, below) = match (named, &segments[..]) {
            (Some(company), [_, below @ ..]) => (company, below),
            (None, below @ ["odata" | "rest", ..]) if request.method == "GET" => (self.directory.clone(), below),
            _ => return Reply::error(404, "There is no such company"),
        };
        match below {
            ["odata", version @ ("v2" | "v4"), path @ ..] => {
                let version = if *version == "v2" { Version::V2 } else { Version::V4 };
                let root: Vec<_> = request.raw_path.split('/').take(1 + segments.len() - path.len()).collect();
                let root = request.origin() + &root.join("/");
                let options = lock(&self.odata).clone();
                let _turn = (request.method != "GET").then(|| lock(&self.writing));
                odata::Call { request, faults, company: &company, options, version, root }.answer_behind_csrf(path)
            }
            ["rest", "queues", name, path @ ..] => {
                let queue = lock(&self.queues).get(&(segments[0].to_owned(), (*name).to_owned())).cloned();
                queue.map_or_else(|| Reply::error(404, "There is no such queue"), |queue| queue.answer(request, path))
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
