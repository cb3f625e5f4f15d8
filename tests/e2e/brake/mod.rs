//! `max_deletes` holds mass damage, whatever its cause.

mod approvals;
mod edits;
mod losses;
mod ordinary;
mod plans;

use std::collections::BTreeMap;
use std::ops::{Deref, Range};

use erpsync_sandbox::Collection;
use serde_json::{Value, json};

use crate::support::{Ended, REST, Scene, assert_has, code};

const ROWS: usize = 40;
const NO_WRITES: [&str; 0] = [];

const PRICED: &str = "map: {name: '${Name}', price: '${Price}'}";
const BY_COUNTRY: &str = r#"dispatch: [{when: '${Country == "NL"}', to: dutch}]"#;

/// The sandbox ERP, read as REST, and routes that each write the shop's collection of their name.
struct BrakeScene {
    scene: Scene,
    collections: BTreeMap<&'static str, Collection>,
}

impl BrakeScene {
    /// Has delivered [`ROWS`] items by these routes.
    #[track_caller]
    fn delivered(routes: &[String]) -> Self {
        let site = Self::stocked(routes);
        site.deliver();
        site
    }

    #[track_caller]
    fn stocked(routes: &[String]) -> Self {
        let scene = Scene::new(REST);
        let collections =
            ["items", "dutch", "others", "parts"].map(|name| (name, scene.shop.with_client_ids(name))).into();
        let site = Self { scene, collections };
        (0..ROWS).for_each(|number| site.items.put_at(row(number), "2031-01-02T08:09:10Z"));
        site.configure(routes);
        site
    }

    #[track_caller]
    fn deliver(&self) {
        self.call(&["run", "--all"]).exits(0);
        self.take_writes();
    }

    fn text(&self, routes: &[String]) -> String {
        let config = self.config(REST);
        format!("{}routes:\n{}", config.split("routes:").next().expect("the connections"), routes.concat())
    }

    #[track_caller]
    fn configure(&self, routes: &[String]) {
        self.activate(&self.text(routes));
    }

    /// The plan for these routes, by route. They are then activated.
    #[track_caller]
    fn plan(&self, routes: &[String]) -> Value {
        self.draft(self.text(routes));
        let plan = self.json(&["plan"]);
        self.call(&["activate"]).exits(0);
        let routes = plan["routes"].as_array().expect("a list").iter();
        routes.map(|route| (route["route"].as_str().expect("a name"), route.clone())).collect()
    }

    /// Writes these rows anew, with a fresh timestamp.
    fn rewrite(&self, numbers: Range<usize>, change: impl Fn(&mut Value)) {
        for mut row in numbers.map(row) {
            change(&mut row);
            self.items.put(row);
        }
    }

    fn drop_field(&self, numbers: Range<usize>, field: &str) {
        self.rewrite(numbers, |row| drop(row.as_object_mut().expect("an object").remove(field)));
    }

    /// How many records of a collection have this value.
    fn count(&self, bin: &str, field: &str, value: Value) -> usize {
        self.collections[bin].records().values().filter(|record| record[field] == value).count()
    }

    #[track_caller]
    fn assert_holds(&self, run: Ended, rows: usize) {
        assert_has(&run.exits(3).tells(&["--allow-deletes"]).json()["totals"], json!({"held_deletes": rows}));
        assert_eq!(self.take_writes(), NO_WRITES);
    }
}

impl Deref for BrakeScene {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

fn row(number: usize) -> Value {
    json!({
        "Code": code(number), "Name": format!("Item {number}"), "Price": 5, "Country": "NL", "Active": true,
        "Prefix": "P", "Brand": "acme", "Size": {"Width": 2},
    })
}

fn source(entity: &str) -> String {
    let paging = "paging: {type: offset, param: offset}";
    format!(
        "source: {{connection: erp, key: Code, changed: ModifiedAt, list: 'GET /{entity}?since=${{since}}', rows: data, {paging}}}"
    )
}

fn target(name: &str, more: &str) -> String {
    format!("target: {{connection: shop, upsert: 'PUT /{name}/${{id}}', delete: 'DELETE /{name}/${{id}}', {more}}}")
}

fn route(name: &str, members: &[&str]) -> String {
    let members: Vec<&str> = members.iter().copied().filter(|member| !member.is_empty()).collect();
    format!("  {name}: {{{}}}\n", members.join(", "))
}

/// The route `items`, with further members of its own and of its target.
fn items(rules: &str, of_target: &str) -> String {
    route("items", &[&source("Items"), &target("items", of_target), rules])
}

/// The route `items` only dispatches, to `dutch` and perhaps to `others`.
fn sorted(rules: &str) -> Vec<String> {
    let collections = ["dutch", "others"].into_iter().filter(|name| rules.contains(name));
    collections
        .map(|name| route(name, &[&target(name, "")]))
        .chain([route("items", &[&source("Items"), rules])])
        .collect()
}
