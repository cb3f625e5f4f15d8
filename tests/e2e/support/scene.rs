//! The sandbox ERP and shop, joined by one route named `items`.

use std::ops::Deref;

use erpsync_sandbox::{Collection, Entity, Erp, Exchange, Request, Shop, Table, TimestampStyle, Type};
use serde_json::{Value, json};

use super::Project;

/// Where the ERP's clock stands until a test moves it.
pub(crate) const NOW: &str = "2031-05-06T10:00:30Z";
const LONG_AGO: &str = "2031-01-02T08:09:10Z";

pub(crate) const UPSERT: &str = "upsert: 'PUT /products/${id}', delete: 'DELETE /products/${id}'";
pub(crate) const FIND_CREATE_UPDATE: &str = "find: 'GET /orders?Code=${payload.Code}', create: POST /orders, \
    update: 'PUT /orders/${id}', delete: 'DELETE /orders/${id}'";

/// The parts of a configuration that tests vary. Each text holds members of a YAML flow mapping.
#[derive(Clone, Copy)]
pub(crate) struct Setup<'a> {
    /// `odata/v4`, `odata/v2` or `rest`
    pub service: &'a str,
    pub partitions: &'a str,
    pub erp: &'a str,
    pub shop: &'a str,
    pub source: &'a str,
    pub changed: &'a str,
    pub map: &'a str,
    /// Empty for a route that only keeps versions.
    pub target: &'a str,
}

pub(crate) const ODATA: Setup<'static> = Setup {
    service: "odata/v4",
    partitions: "nl",
    erp: "",
    shop: "",
    source: "entity: Items",
    changed: "ModifiedAt",
    map: "",
    target: UPSERT,
};

pub(crate) const REST: Setup<'static> = Setup {
    service: "rest",
    source: "list: 'GET /Items?since=${since}', rows: data, paging: {type: offset, param: offset}",
    ..ODATA
};

pub(crate) struct Scene {
    pub erp: Erp,
    /// The items of the company `nl`.
    pub items: Table,
    pub shop: Shop,
    /// A collection whose ids the client chooses.
    pub products: Collection,
    /// A collection whose ids the shop assigns.
    pub orders: Collection,
    pub project: Project,
}

impl Scene {
    #[track_caller]
    pub(crate) fn new(setup: Setup<'_>) -> Self {
        Self::of(items(TimestampStyle::Zoned), setup)
    }

    #[track_caller]
    pub(crate) fn of(entity: Entity, setup: Setup<'_>) -> Self {
        let (erp, shop) = (Erp::start().expect("the ERP starts"), Shop::start().expect("the shop starts"));
        erp.clock().set(NOW);
        let (products, orders) = (shop.with_client_ids("products"), shop.with_assigned_ids("orders"));
        let scene = Self { items: erp.table("nl", entity), erp, shop, products, orders, project: Project::empty() };
        scene.activate(&scene.config(setup));
        scene
    }

    /// A scene with `more` lines at the end of its configuration.
    #[track_caller]
    pub(crate) fn extended(setup: Setup<'_>, more: &str) -> Self {
        let scene = Self::new(setup);
        scene.activate(&(scene.config(setup) + more));
        scene
    }

    /// A scene whose ERP has the items `0..count`.
    #[track_caller]
    pub(crate) fn with_items(setup: Setup<'_>, count: usize) -> Self {
        let scene = Self::new(setup);
        scene.stock(count);
        scene
    }

    /// [`Scene::with_items`], after a first run.
    #[track_caller]
    pub(crate) fn synced(setup: Setup<'_>, count: usize) -> Self {
        let scene = Self::new(setup);
        scene.load(count);
        scene
    }

    /// [`Scene::synced`], with the shop's request log cleared.
    #[track_caller]
    pub(crate) fn delivered(setup: Setup<'_>, count: usize) -> Self {
        let scene = Self::synced(setup, count);
        scene.take_writes();
        scene
    }

    pub(crate) fn config(&self, setup: Setup<'_>) -> String {
        let Setup { service, partitions, erp, shop, source, changed, map, target } = setup;
        let kind = if service == "rest" { "rest" } else { "odata" };
        let (erp_url, shop_url) = (self.erp.url(), self.shop.url());
        let map = if map.is_empty() { String::new() } else { format!("    map: {{{map}}}\n") };
        let target =
            if target.is_empty() { String::new() } else { format!("    target: {{connection: shop, {target}}}\n") };
        format!(
            "version: 1
connections:
  erp: {{type: {kind}, url: '{erp_url}/${{partition}}/{service}', partitions: [{partitions}], {erp}}}
  shop: {{type: rest, url: '{shop_url}/api', {shop}}}
routes:
  items:
    source: {{connection: erp, key: Code, changed: '{changed}', {source}}}
{map}{target}"
        )
    }

    /// Adds the items `0..count`, last changed long ago.
    pub(crate) fn stock(&self, count: usize) {
        (0..count).for_each(|number| self.items.put_at(item(number), LONG_AGO));
    }

    /// [`Scene::stock`], and a run.
    #[track_caller]
    pub(crate) fn load(&self, count: usize) {
        self.stock(count);
        self.sync();
    }

    pub(crate) fn cap_pages(&self, rows: usize) {
        self.erp.odata(|options| options.page_cap = rows);
        self.erp.rest(|options| options.page_cap = rows);
    }

    /// A plain run that must succeed. Returns the first partition's result.
    #[track_caller]
    pub(crate) fn sync(&self) -> Value {
        self.run(&[]).exits(0).json()["partitions"][0].take()
    }

    /// [`Scene::sync`], which must leave the ERP, the version and the shop equal.
    #[track_caller]
    pub(crate) fn sync_in_step(&self) -> Value {
        let result = self.sync();
        self.assert_in_step();
        result
    }

    /// [`Scene::sync_in_step`], which must read only changes.
    #[track_caller]
    pub(crate) fn catch_up(&self) -> Value {
        let result = self.sync_in_step();
        assert_eq!(result["actual"], "incremental", "{result}");
        result
    }

    /// Asserts that the version and the shop's products hold exactly the ERP's rows.
    #[track_caller]
    pub(crate) fn assert_in_step(&self) {
        assert_eq!(self.rows("items"), self.items.rows(), "the version differs from the ERP");
        let products: Vec<Value> = self.products.records().into_values().collect();
        assert_eq!(products, self.items.rows(), "the shop differs from the ERP");
    }

    /// Cancels the newest run, and returns it.
    #[track_caller]
    pub(crate) fn cancel_latest(&self) -> Value {
        let run = self.json(&["runs"])[0]["run"].take();
        let cancelled = self.json(&["cancel", run.as_str().expect("a run has an id")]);
        assert_has(&cancelled, json!({"run": run, "state": "cancelled"}));
        cancelled
    }

    /// One field of each product, by its id.
    pub(crate) fn product_field(&self, field: &str) -> Value {
        self.products.records().into_iter().map(|(id, product)| (id, product[field].clone())).collect()
    }

    pub(crate) fn partition(&self) -> Value {
        self.json(&["partitions", "items"])[0].take()
    }

    /// The writes that the shop got since it was last asked, sorted.
    pub(crate) fn take_writes(&self) -> Vec<String> {
        let requests = self.shop.take_log().into_iter().map(|exchange| exchange.request);
        let writes = requests.filter(|request| request.method != "GET");
        let mut writes: Vec<String> = writes.map(|request| format!("{} {}", request.method, request.path)).collect();
        writes.sort();
        writes
    }
}

impl Deref for Scene {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

pub(crate) fn items(style: TimestampStyle) -> Entity {
    Entity::new("Items").key("Code", Type::String).field("Name", Type::String).timestamp("ModifiedAt", style)
}

pub(crate) fn code(number: usize) -> String {
    format!("A-{number:03}")
}

pub(crate) fn item(number: usize) -> Value {
    json!({"Code": code(number), "Name": format!("Item {number}")})
}

pub(crate) fn is_page(request: &Request) -> bool {
    request.path.ends_with("/Items")
}

pub(crate) fn rows_served(log: &[Exchange]) -> usize {
    log.iter().map(|exchange| exchange.rows).sum()
}

/// Asserts that `actual` has each member of `expected`.
#[track_caller]
pub(crate) fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().expect("members are expected") {
        assert_eq!(actual.get(name), Some(value), "`{name}` of {actual:#}");
    }
}
