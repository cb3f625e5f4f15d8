//! Rules that send a route's records to other routes.

mod clashes;

use std::collections::BTreeMap;
use std::ops::Deref;

use erpsync_sandbox::{Collection, Entity, TimestampStyle, Type};
use serde_json::{Value, json};

use crate::support::{ODATA, Scene, Serving, Setup, assert_has, eventually};

const SORTED: Setup<'static> = Setup { target: "", ..ODATA };

const DUTCH: &str = r#"{when: '${Country == "NL"}', to: dutch}"#;
const HEAVY: &str = "{when: '${number(Weight) > 10}', to: heavy}";
const OTHERS: &str = "{otherwise: true, to: others}";

/// The route `items` dispatches to routes that each deliver to the shop's collection of their name.
struct DispatchScene {
    scene: Scene,
    receivers: BTreeMap<&'static str, Collection>,
}

impl DispatchScene {
    fn new(rules: &[&str]) -> Self {
        let entity = Entity::new("Items").key("Code", Type::String).field("Country", Type::String);
        let scene =
            Scene::of(entity.field("Weight", Type::String).timestamp("ModifiedAt", TimestampStyle::Zoned), SORTED);
        let receivers = ["dutch", "heavy", "others"].map(|name| (name, scene.shop.with_client_ids(name))).into();
        let sorting = Self { scene, receivers };
        sorting.activate(&sorting.with_rules(rules));
        sorting
    }

    fn resumed(rules: &[&str]) -> Self {
        let sorting = Self::new(rules);
        sorting.resume_receivers();
        sorting
    }

    fn with_rules(&self, rules: &[&str]) -> String {
        let named = self.receivers.keys().filter(|name| rules.iter().any(|rule| rule.contains(&format!("to: {name}"))));
        format!(
            "{}    dispatch: [{}]\n{}",
            self.config(SORTED),
            rules.join(", "),
            String::from_iter(named.map(|it| receiver(it)))
        )
    }

    fn resume_receivers(&self) {
        for route in self.list(&["status"]).iter().filter_map(|it| it["route"].as_str()).filter(|it| *it != "items") {
            self.call(&["resume", route]).exits(0);
        }
    }

    fn put(&self, code: &str, country: &str, weight: &str) {
        self.items.put(json!({"Code": code, "Country": country, "Weight": weight}));
    }

    /// Asserts the keys of a route's version, and of its target.
    #[track_caller]
    fn assert_in(&self, receiver: &str, codes: &[&str]) {
        assert_eq!(Vec::from_iter(self.receivers[receiver].records().into_keys()), codes, "the shop's {receiver}");
        assert_eq!(
            Vec::from_iter(self.rows(receiver).iter().map(|row| row["Code"].clone())),
            codes,
            "the route {receiver}"
        );
    }

    fn queued(&self, filters: &[&str]) -> Vec<Value> {
        self.list(&[&["queue", "list"], filters].concat()).into_iter().map(|mut entry| entry["key"].take()).collect()
    }
}

impl Deref for DispatchScene {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

fn receiver(name: &str) -> String {
    let requests = format!("upsert: 'PUT /{name}/${{id}}', delete: 'DELETE /{name}/${{id}}'");
    format!("  {name}:\n    target: {{connection: shop, {requests}}}\n")
}

fn routes_of(run: &Value) -> Vec<&str> {
    let results = run["partitions"].as_array().expect("a run has results");
    results.iter().filter_map(|result| result["route"].as_str()).collect()
}

#[test]
fn every_matching_route_gets_the_record_and_the_run_reports_them() {
    let sorting = DispatchScene::resumed(&[DUTCH, HEAVY, OTHERS]);
    sorting.put("anvil", "NL", "50");
    sorting.put("nail", "NL", "1");
    sorting.put("screw", "DE", "1");
    let run = sorting.run(&[]).exits(0).json();
    assert_eq!((routes_of(&run), &run["totals"]["delivered"]), (vec!["dutch", "heavy", "items", "others"], &json!(4)));
    assert_has(&run["partitions"][0], json!({"partition": "nl", "inserted": 2}));
    sorting.assert_in("dutch", &["anvil", "nail"]);
    sorting.assert_in("heavy", &["anvil"]);
    sorting.assert_in("others", &["screw"]);
    sorting.call(&["trace", "items", "anvil"]).exits(0).prints(&["It went to `dutch`, `heavy`."]);

    sorting.take_writes();
    assert_eq!(routes_of(&sorting.run_full().exits(0).json()), ["items"]);
    assert_eq!(sorting.take_writes(), [""; 0]);
}

#[test]
fn a_record_that_stops_matching_or_is_deleted_leaves_the_route_and_its_target() {
    let sorting = DispatchScene::resumed(&[DUTCH, HEAVY, OTHERS]);
    sorting.put("anvil", "NL", "50");
    sorting.put("nail", "NL", "1");
    sorting.put("screw", "DE", "1");
    sorting.sync();
    sorting.take_writes();

    sorting.put("nail", "BE", "1");
    sorting.put("screw", "NL", "1");
    sorting.sync();
    let moves = ["DELETE /api/dutch/nail", "DELETE /api/others/screw", "PUT /api/dutch/screw", "PUT /api/others/nail"];
    assert_eq!(sorting.take_writes(), moves);
    sorting.items.delete("anvil");
    sorting.run_full().exits(0);
    sorting.assert_in("dutch", &["screw"]);
    sorting.assert_in("heavy", &[]);
    sorting.assert_in("others", &["nail"]);
}

#[test]
fn a_record_that_matches_nothing_is_parked_until_its_row_or_the_rules_change() {
    let sorting = DispatchScene::resumed(&[DUTCH]);
    ["anvil", "nail", "screw"].iter().for_each(|code| sorting.put(code, "DE", "1"));
    sorting.run(&[]).exits(3).tells(&["queue list"]);
    let entry = sorting.list(&["queue", "show", "items", "nail"]).remove(0);
    assert_has(&entry, json!({"status": "undispatched", "parked": true, "error": "no dispatch rule matches it"}));
    assert_eq!(entry["row"]["Country"], "DE");
    sorting.call(&["queue", "list"]).exits(0).prints(&["undispatched  3        3       anvil, nail, screw"]);
    sorting.call(&["trace", "items", "nail"]).exits(0).prints(&["parked until its row or the dispatch rules change"]);
    assert_has(&sorting.json(&["status"])[1]["queue"], json!({"parked": 3, "undispatched": 3}));
    sorting.call(&["queue", "retry", "--parked"]).exits(3).prints(&["Nothing changed for 3"]);

    sorting.put("nail", "NL", "1");
    sorting.items.delete("screw");
    sorting.run_full().exits(3);
    assert_eq!(sorting.queued(&[]), ["anvil"]);
    sorting.assert_in("dutch", &["nail"]);

    sorting.activate_as_planned(sorting.with_rules(&[DUTCH, OTHERS]), "the dispatch rules change");
    sorting.resume_receivers();
    sorting.erp.take_log();
    sorting.call(&["queue", "retry", "items", "anvil"]).exits(0).prints(&["1 record delivered"]);
    sorting.assert_in("others", &["anvil"]);
    assert_eq!((sorting.queued(&[]).len(), sorting.erp.log().len()), (0, 0));
}

#[test]
fn new_rules_move_rows_that_have_not_changed() {
    let sorting = DispatchScene::resumed(&[DUTCH, OTHERS]);
    sorting.put("anvil", "NL", "1");
    sorting.put("nail", "BE", "1");
    sorting.sync();
    sorting.activate(&sorting.with_rules(&[&DUTCH.replace("NL", "BE"), OTHERS]));
    let moving = ["The active rules send it to `others`.", "still in `dutch`", "the next run dispatches it again"];
    sorting.call(&["trace", "items", "anvil"]).exits(0).prints(&moving);
    sorting.sync();
    sorting.assert_in("dutch", &["nail"]);
    sorting.assert_in("others", &["anvil"]);
}

#[test]
fn a_skip_of_an_undispatched_record_holds_until_its_row_changes() {
    let sorting = DispatchScene::resumed(&[DUTCH]);
    sorting.put("anvil", "DE", "1");
    sorting.run(&[]).exits(3);
    let skip = || sorting.call(&["queue", "skip", "--status", "undispatched"]).exits(0).prints(&["Skipped 1"]);
    skip();
    sorting.run_full().exits(0);
    assert_eq!((sorting.queued(&[]).len(), sorting.queued(&["--status", "skip"])), (0, vec![json!("anvil")]));
    sorting.call(&["trace", "items", "anvil"]).exits(0).prints(&["An operator has skipped it"]);

    sorting.call(&["queue", "retry", "--status", "skip"]).exits(3);
    skip();
    sorting.put("anvil", "FR", "1");
    sorting.run(&[]).exits(3);
    assert_eq!((sorting.queued(&[]).len(), sorting.queued(&["--status", "skip"]).len()), (1, 0));
}

#[test]
fn undispatched_records_are_paged_and_filtered_together_with_the_routes_own_entries() {
    let sorting = DispatchScene::new(&[DUTCH]);
    sorting.activate(&format!("{}    dispatch: [{DUTCH}]\n{}", sorting.config(ODATA), receiver("dutch")));
    (0..600).for_each(|number| sorting.put(&format!("{number:03}"), if number < 50 { "NL" } else { "DE" }, "1"));
    sorting.run(&["--no-deliver"]).exits(3);
    let filters: [(&[&str], usize); 7] = [
        (&[], 1150),
        (&["--limit", "700"], 700),
        (&["--parked"], 550),
        (&["--status", "new"], 600),
        (&["--status", "undispatched", "--partition", "nl"], 550),
        (&["--error", "NO DISPATCH", "--lane", "shop"], 550),
        (&["items", "000", "599"], 3),
    ];
    for (filter, count) in filters {
        assert_eq!(sorting.queued(filter).len(), count, "{filter:?}");
    }
    let shown = sorting.list(&["queue", "show", "items", "599"]);
    assert_eq!([&shown[0]["status"], &shown[1]["status"]], ["new", "undispatched"]);
    assert_eq!(sorting.json(&["queue", "skip", "--all"])["entries"], 1150);
    assert_eq!((sorting.queued(&[]).len(), sorting.queued(&["--status", "skip"]).len()), (0, 1150));
}

#[test]
fn a_failing_rule_parks_the_record_and_takes_it_from_nobody() {
    let sorting = DispatchScene::resumed(&[DUTCH, HEAVY, OTHERS]);
    sorting.put("anvil", "DE", "50");
    sorting.sync();
    sorting.put("anvil", "DE", "a lot");
    sorting.put("nail", "NL", "little");
    sorting.put("screw", "DE", "1");
    sorting.run(&[]).exits(3);
    assert_eq!(sorting.queued(&["--error", "the dispatch rule for `heavy` failed"]), ["anvil", "nail"]);
    sorting.assert_in("heavy", &["anvil"]);
    sorting.assert_in("dutch", &["nail"]);
    sorting.assert_in("others", &["screw"]);

    sorting.put("anvil", "DE", "2");
    sorting.put("nail", "NL", "1");
    sorting.run(&[]).exits(0);
    sorting.assert_in("heavy", &[]);
    sorting.assert_in("others", &["anvil", "screw"]);
}

fn chain() -> DispatchScene {
    let sorting = DispatchScene::new(&[DUTCH]);
    let onward = format!("    dispatch: [{HEAVY}, {OTHERS}]\n{}{}", receiver("heavy"), receiver("others"));
    sorting.activate(&(sorting.with_rules(&[DUTCH]) + &onward));
    sorting.put("anvil", "NL", "50");
    sorting.put("nail", "NL", "1");
    sorting
}

#[test]
fn records_and_their_deletes_go_down_a_chain_in_one_run() {
    let sorting = chain();
    sorting.resume_receivers();
    assert_eq!(routes_of(&sorting.run(&[]).exits(0).json()), ["dutch", "heavy", "items", "others"]);
    sorting.assert_in("dutch", &["anvil", "nail"]);
    sorting.assert_in("heavy", &["anvil"]);
    sorting.items.delete("anvil");
    sorting.run_full().exits(0);
    sorting.assert_in("heavy", &[]);
    sorting.assert_in("others", &["nail"]);
}

#[test]
fn a_paused_route_collects_and_resuming_it_works_off_the_chain() {
    let sorting = chain();
    sorting.call(&["resume", "heavy"]).exits(0);
    sorting.call(&["run", "items"]).exits(0).prints(&["The inbox of route dutch waits"]);
    assert_has(&sorting.json(&["status"])[0]["inbox"], json!({"records": 2}));
    sorting.call(&["trace", "items", "nail"]).exits(0).prints(&["It waits in the inbox of `dutch`."]);
    assert!(sorting.shop.log().is_empty());

    sorting.call(&["resume", "dutch"]).exits(0).prints(&["The inbox of route others waits", "3 records delivered"]);
    sorting.assert_in("dutch", &["anvil", "nail"]);
    sorting.assert_in("heavy", &["anvil"]);
    assert!(sorting.receivers["others"].is_empty());
    sorting.call(&["run", "others"]).exits(0);
    sorting.assert_in("others", &["nail"]);
}

#[test]
fn a_run_of_all_routes_takes_records_into_paused_ones() {
    let sorting = chain();
    assert_eq!(sorting.json(&["run", "--all"])["totals"]["delivered"], 4);
    sorting.assert_in("heavy", &["anvil"]);
    sorting.assert_in("others", &["nail"]);
}

#[test]
fn under_serve_a_route_that_is_dispatched_to_needs_no_trigger() {
    let sorting = chain();
    let config = std::fs::read_to_string(sorting.path("erpsync.yaml")).unwrap();
    sorting.activate(&config.replace("  items:\n", "  items:\n    triggers: [{every: 1s}]\n"));
    sorting.resume_receivers();
    let _serving = Serving::start(&sorting);
    sorting.call(&["resume", "items"]).exits(0);
    eventually("the anvil is at the end of the chain", || sorting.receivers["heavy"].get("anvil"));
    assert_eq!(sorting.list(&["runs", "heavy"])[0]["trigger"], "route");
}

#[test]
fn a_route_that_returns_to_the_rules_loses_what_was_deleted_meanwhile() {
    let sorting = DispatchScene::resumed(&[DUTCH, OTHERS]);
    ["a", "b"].iter().for_each(|code| sorting.put(code, "NL", "1"));
    sorting.sync();
    sorting.activate(&sorting.with_rules(&[OTHERS]));
    sorting.items.delete("a");
    sorting.run_full().exits(0);
    sorting.call(&["rollback"]).exits(0);
    sorting.call(&["run", "--all"]).exits(0);
    sorting.assert_in("dutch", &["b"]);
}

#[test]
fn a_purged_route_that_returns_to_the_same_rules_gets_its_rows_again() {
    let sorting = DispatchScene::resumed(&[DUTCH, OTHERS]);
    ["a", "b"].iter().for_each(|code| sorting.put(code, "NL", "1"));
    sorting.sync();
    sorting.activate(&sorting.with_rules(&[OTHERS]));
    sorting.call(&["purge", "dutch"]).exits(0);
    sorting.call(&["rollback"]).exits(0);
    sorting.call(&["run", "--all"]).exits(0);
    sorting.assert_in("dutch", &["a", "b"]);
}

#[test]
fn a_baseline_must_cover_the_routes_that_get_the_records() {
    let sorting = DispatchScene::new(&[DUTCH]);
    sorting.put("a", "NL", "1");
    sorting.run(&["--baseline"]).exits(2).tells(&["`dutch`", "name it too"]);
    sorting.call(&["run", "--all", "--baseline"]).exits(0);
    sorting.resume_receivers();
    assert_eq!((sorting.rows("dutch").len(), sorting.take_writes().len()), (1, 0));
}
