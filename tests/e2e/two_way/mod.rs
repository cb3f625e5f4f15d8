//! Two routes that run opposite ways between the same two collections.

mod deletes;
mod edits;
mod identities;
mod mappings;
mod odata;
mod races;

use std::ops::Deref;
use std::time::Duration;

use erpsync_sandbox::{Collection, Request, Shop};
use serde_json::{Value, json};

use crate::support::{Project, age_store};

/// An ERP and a shop that both number their own customers, and name the fields differently.
struct Pair {
    erp: Shop,
    shop: Shop,
    in_erp: Collection,
    in_shop: Collection,
    project: Project,
}

const CONFIG: &str = "version: 1
connections:
  erp: {type: rest, url: 'ERP/api'}
  shop: {type: rest, url: 'SHOP/api'}
routes:
  to_shop:
    source: {connection: erp, key: id, list: GET /parties, get: 'GET /parties/${key}'}
    map: {name: '${Name}', city: '${City}'}
    target: {connection: shop, create: POST /customers, update: 'PUT /customers/${id}', delete: 'DELETE /customers/${id}'}
  to_erp:
    source: {connection: shop, key: id, list: GET /customers, get: 'GET /customers/${key}'}
    map: {Name: '${name}', City: '${city}'}
    target: {connection: erp, create: POST /parties, update: 'PUT /parties/${id}', delete: 'DELETE /parties/${id}'}
";

impl Pair {
    /// Each of `edits` replaces a text of [`CONFIG`].
    fn empty(edits: &[(&str, &str)]) -> Self {
        let [erp, shop] = [(); 2].map(|()| Shop::start().expect("the system starts"));
        let (in_erp, in_shop) = (erp.with_assigned_ids("parties"), shop.with_assigned_ids("customers"));
        // So that no record has the same id on both sides.
        in_shop.insert(100, json!({}));
        in_shop.remove(100);
        let pair = Self { erp, shop, in_erp, in_shop, project: Project::empty() };
        pair.configure(edits);
        pair
    }

    /// The ERP's customer 1 is the shop's 101, and both routes have read that.
    fn synced(edits: &[(&str, &str)]) -> Self {
        let pair = Self::empty(edits);
        pair.in_erp.insert(1, json!({"Name": "Acme", "City": "Ghent"}));
        assert_eq!(pair.settle(), ["POST /api/customers"]);
        pair
    }

    fn configure(&self, edits: &[(&str, &str)]) {
        let config = edits.iter().fold(CONFIG.to_owned(), |config, (old, new)| {
            assert!(config.contains(old), "the configuration lacks {old}");
            config.replace(old, new)
        });
        self.activate(&config.replace("ERP", self.erp.url()).replace("SHOP", self.shop.url()));
    }

    #[track_caller]
    fn runs(&self, route: &str, status: i32) {
        self.call(&["run", route, "--type", "full", "--allow-deletes"]).exits(status);
    }

    /// Runs the routes in turn until they ask for nothing but their lists, and gives the writes since the last call.
    #[track_caller]
    fn settle(&self) -> Vec<String> {
        let mut writes = self.take_writes();
        for _ in 0..6 {
            ["to_shop", "to_erp"].iter().for_each(|route| self.runs(route, 0));
            let requests = self.take_requests();
            if requests.iter().all(|request| request.method == "GET" && request.path.matches('/').count() == 2) {
                assert_eq!(self.json(&["queue", "list"]), json!([]));
                return writes;
            }
            writes.extend(writes_among(requests));
        }
        panic!("the traffic does not stop: {writes:?}");
    }

    fn take_requests(&self) -> Vec<Request> {
        [&self.erp, &self.shop].into_iter().flat_map(|system| system.take_log()).map(|it| it.request).collect()
    }

    fn take_writes(&self) -> Vec<String> {
        writes_among(self.take_requests())
    }

    /// The name and city of each customer in the ERP, and in the shop.
    fn customers(&self) -> [Vec<String>; 2] {
        [(&self.in_erp, ["Name", "City"]), (&self.in_shop, ["name", "city"])].map(|(collection, fields)| {
            let line =
                |record: Value| fields.map(|field| record[field].as_str().unwrap_or("-").to_owned()).join(" in ");
            let mut lines = Vec::from_iter(collection.records().into_values().map(line));
            lines.sort();
            lines
        })
    }

    #[track_caller]
    fn assert_both_have(&self, customers: &[&str]) {
        assert_eq!(self.customers(), [customers, customers]);
    }

    /// Ends the time in which a request may still land.
    fn pass_an_hour(&self) {
        age_store(self, Duration::from_secs(3600));
    }

    #[track_caller]
    fn resolve(&self, route: &str, key: &str, take: &str) {
        self.call(&["queue", "resolve", route, key, "--take", take]).exits(0);
    }
}

impl Deref for Pair {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

fn writes_among(requests: Vec<Request>) -> Vec<String> {
    let writes = requests.into_iter().filter(|request| request.method != "GET");
    writes.map(|request| format!("{} {}", request.method, request.path)).collect()
}

const FINDS: [(&str, &str); 2] = [
    ("create: POST /customers", "find: 'GET /customers?name=${payload.name}', create: POST /customers"),
    ("create: POST /parties", "find: 'GET /parties?Name=${payload.Name}', create: POST /parties"),
];
const NOTHING: [&str; 0] = [];
/// Takes `get` from both sources.
const LISTS_ONLY: [(&str, &str); 2] = [(", get: 'GET /parties/${key}'", ""), (", get: 'GET /customers/${key}'", "")];
