//! `examples/catalog.yaml`, against a shop that refuses broken references.

use std::ops::Deref;

use erpsync_sandbox::{Auth, Catalog, Entity, Erp, Shop, Table, TimestampStyle, Type};
use serde_json::{Value, json};

use crate::support::{Ended, Project, eventually};

const EXAMPLE: &str = include_str!("../../../examples/catalog.yaml");
const ROUTES: [&str; 5] = ["brands", "categories", "products", "variants", "bundles"];

pub(crate) struct Store {
    pub brands: Table,
    pub categories: Table,
    pub items: Table,
    pub variants: Table,
    pub bundles: Table,
    pub erp: Erp,
    pub shop: Shop,
    pub catalog: Catalog,
    project: Project,
}

impl Store {
    pub(crate) fn new() -> Self {
        Self::of(EXAMPLE)
    }

    fn of(example: &str) -> Self {
        let (erp, shop) = (Erp::start().expect("the ERP starts"), Shop::start().expect("the shop starts"));
        let project = Project::empty();
        for (server, name) in [(&*erp, "ERP"), (&*shop, "SHOP")] {
            server.set_auth(Auth::Bearer(format!("token-of-{name}")));
            project.set_secret(&format!("{name}_TOKEN"), &format!("token-of-{name}"));
        }
        let config = example.replace("https://erp.example.com/odata", &format!("{}/nl/odata/v4", erp.url()));
        project.activate(&config.replace("https://shop.example.com", shop.url()));
        let [brands, categories, items, variants, bundles] = ["Brands", "Categories", "Items", "Variants", "Bundles"]
            .map(|name| Entity::new(name).key("Code", Type::String).timestamp("ModifiedAt", TimestampStyle::Zoned))
            .map(|entity| erp.table("nl", entity));
        let catalog = shop.with_catalog();
        let store = Self { brands, categories, items, variants, bundles, erp, shop, catalog, project };
        store.stock();
        store
    }

    /// In the chain of categories, each child's key sorts before its parent's.
    fn stock(&self) {
        self.brands.put(json!({"Code": "ACME", "Name": "Acme"}));
        self.brands.put(json!({"Code": "BOLT", "Name": "Bolt"}));
        for (code, name, parent) in
            [("A", "Claw", "B"), ("B", "Hammers", "C"), ("C", "Tools", "D"), ("D", "All", ""), ("E", "Garden", "D")]
        {
            self.categories.put(json!({"Code": code, "Name": name, "ParentCode": parent}));
        }
        for (code, brand, category) in [("HAMMER", "ACME", "A"), ("RAKE", "BOLT", "E")] {
            self.items
                .put(json!({"Code": code, "Name": code.to_lowercase(), "BrandCode": brand, "CategoryCode": category}));
            for size in ["L", "S"] {
                self.variants
                    .put(json!({"Code": format!("{code}-{size}"), "ItemCode": code, "Size": size, "Price": 10}));
            }
        }
        let parts = json!([{"VariantCode": "RAKE-S"}, {"VariantCode": "HAMMER-L"}]);
        self.bundles.put(json!({"Code": "SET", "Name": "Starter set", "Parts": parts}));
    }

    fn clear_erp(&self) {
        [&self.brands, &self.categories, &self.items, &self.variants, &self.bundles].into_iter().for_each(Table::clear);
    }

    /// Lets woken records go out, whichever route was asked for.
    pub(crate) fn resume(&self) {
        ROUTES[1..].iter().for_each(|route| _ = self.call(&["resume", route]).exits(0));
    }

    #[track_caller]
    pub(crate) fn run_all(&self) -> Ended {
        self.call(&["run", "--all", "--type", "full", "--allow-deletes"])
    }

    pub(crate) fn category(&self, code: &Value) -> Value {
        self.catalog.categories.find("code", code.as_str().unwrap_or_default()).pop().unwrap_or_default()
    }

    /// On a deployment, records that a run has woken in other routes are delivered after its end.
    pub(crate) fn settled_queue(&self) -> Vec<Value> {
        // A list takes one route after the other, so a single one can miss a turn that passes between them.
        let is_settled = |entries: &Vec<Value>| {
            entries.iter().all(|entry| entry["status"] != "new") && *entries == self.list(&["queue", "list"])
        };
        eventually("each entry has had its turn", || Some(self.list(&["queue", "list"])).filter(is_settled))
    }

    /// Asserts that the shop has what the ERP has, that it refused nothing, and that nothing waits.
    #[track_caller]
    pub(crate) fn assert_in_step(&self) {
        assert_eq!(json!(self.settled_queue()), json!([]));
        assert_eq!(self.catalog.refusals(), [""; 0]);
        assert_eq!(self.catalog.categories.len(), self.categories.rows().len());
        for row in self.categories.rows() {
            let (held, parent) = (self.category(&row["Code"]), self.category(&row["ParentCode"]));
            assert_eq!((&held["name"], &held["parent_id"]), (&row["Name"], &parent["id"]), "{row}");
        }
        let products = by_code(&self.items, |row| {
            let (brand, category) = (self.brands.get(row["BrandCode"].clone()), self.category(&row["CategoryCode"]));
            let brand = &brand.unwrap_or_default()["Name"];
            json!({"name": row["Name"], "brand": brand, "category_id": category["id"], "category_url": category["url"]})
        });
        assert_eq!(json!(self.catalog.products.records()), products);
        let price: Value = "12.10".parse().expect("a number");
        let variant = |row: &Value| json!({"product_sku": row["ItemCode"], "size": row["Size"], "price": price});
        assert_eq!(json!(self.catalog.variants.records()), by_code(&self.variants, variant));
        let bundles = by_code(&self.bundles, |row| {
            let parts = row["Parts"].as_array().into_iter().flatten();
            json!({"name": row["Name"], "children": Vec::from_iter(parts.map(|part| &part["VariantCode"]))})
        });
        assert_eq!(json!(self.catalog.bundles.records()), bundles);
    }

    /// The writes that the shop got since it was last asked, in order.
    pub(crate) fn take_writes(&self) -> Vec<String> {
        let writes = self.shop.take_log().into_iter().map(|line| line.request).filter(|it| it.method != "GET");
        writes.map(|request| format!("{} {}", request.method, &request.path["/api".len()..])).collect()
    }

    /// Each record must go up once and come down once.
    #[track_caller]
    fn assert_whole_and_take_down(&self) {
        self.assert_in_step();
        assert_eq!(self.take_writes().len(), 12);
        self.clear_erp();
        self.run_all().exits(0);
        self.assert_in_step();
        let writes = self.take_writes();
        assert!(writes.len() == 12 && writes.iter().all(|write| write.starts_with("DELETE")), "{writes:?}");
    }
}

impl Deref for Store {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

fn by_code(table: &Table, record: impl Fn(&Value) -> Value) -> Value {
    table.rows().iter().map(|row| (row["Code"].as_str().unwrap_or_default(), record(row))).collect()
}

#[test]
fn one_run_puts_the_catalog_up_and_one_takes_it_down() {
    let store = Store::new();
    assert_eq!(store.json(&["check"])["warnings"], json!([]));
    store.run_all().exits(0);
    store.assert_whole_and_take_down();
}

#[test]
fn the_routes_can_run_one_by_one_in_any_order() {
    for order in [[4, 3, 2, 1, 0], [0, 4, 3, 2, 1], [3, 1, 4, 0, 2], [2, 0, 4, 1, 3]] {
        let store = Store::new();
        store.resume();
        for route in order.map(|index| ROUTES[index]) {
            let ended = store.call(&["run", route]);
            assert!(matches!(ended.status, Some(0 | 3)), "{ended}");
        }
        store.assert_whole_and_take_down();
    }
}

#[test]
fn deletes_that_are_queued_parents_first_go_out_children_first() {
    let store = Store::new();
    store.run_all().exits(0);
    store.clear_erp();
    for route in ROUTES {
        store.call(&["run", route, "--type", "full", "--allow-deletes", "--no-deliver"]).exits(0);
    }
    assert_eq!(store.list(&["queue", "list"]).len(), 12);
    store.run_all().exits(0);
    store.assert_in_step();
}

#[test]
fn priorities_that_are_the_wrong_way_round_cost_no_refusal() {
    let store = Store::of(&EXAMPLE.replace("priority: ", "priority: -"));
    assert_eq!(store.json(&["check"])["warnings"].as_array().unwrap().len(), 4);
    store.run_all().exits(0);
    store.assert_whole_and_take_down();
}

#[test]
fn a_category_is_deleted_after_what_it_held_has_moved() {
    let store = Store::new();
    store.run_all().exits(0);
    store.categories.put(json!({"Code": "F", "Name": "Outdoor", "ParentCode": "D"}));
    store.items.edit("RAKE", json!({"CategoryCode": "F"}));
    store.categories.edit("A", json!({"ParentCode": "F"}));
    ["B", "C", "E"].into_iter().for_each(|code| store.categories.delete(code));
    store.run_all().exits(0);
    store.assert_in_step();
}
