//! The verification page, and conflicts.

use serde_json::json;

use super::Visitor;
use crate::commands::conflicts::Quarrel;
use crate::support::{Scene, Serving, code, create_token};
use crate::verify::{READABLE, tamper};

impl Visitor<'_> {
    /// Asserts that the page has each of `parts`, and no markup from a record. Gives the page.
    #[track_caller]
    fn sees(&self, page: &str, parts: &[&str]) -> String {
        let text = self.request("GET", page, "").text;
        parts.iter().for_each(|part| assert!(text.contains(part), "{page} lacks {part:?}: {text}"));
        assert!(!text.contains("<b>"), "{text}");
        text
    }
}

#[test]
fn a_route_is_verified_and_repaired_from_its_page() {
    const PAGE: &str = "verification?route=items";
    let scene = Scene::delivered(READABLE, 4);
    tamper(&scene);
    scene.products.edit(code(1), json!({"name": "<b>Edited"}));
    (0..50).for_each(|number| scene.products.insert(number, json!({"sku": format!("<b>{number}")})));
    let serving = Serving::start(&scene);
    let visitor = Visitor::sign_in(&serving, &create_token(&scene, "none", "full"));
    visitor.sees("", &[PAGE, "never verified"]);
    visitor.sees(PAGE, &["has not been verified yet"]);
    visitor.is_refused("verify", "route=items&mode=preview", "repair");

    visitor.finish(&scene, "verify", &visitor.form(PAGE, "verify", "report"));
    let first = visitor.sees(PAGE, &["&quot;Item 1&quot;", "&lt;b&gt;Edited", "A-002", ">51<"]);
    let next =
        first.split_once(r#"rel="next" href=""#).and_then(|(_, rest)| rest.split_once('"')).expect("a next page").0;
    assert_eq!(visitor.sees(&next.replace("&amp;", "&"), &["id X in the target"]).matches("is-extra").count(), 3);
    assert!(!visitor.sees(&format!("{PAGE}&state=missing"), &["A-002"]).contains("A-001"));
    visitor.sees("", &["2 records did not match the target"]);
    visitor.sees("record?route=items&partition=nl&key=A-001", &["What differed", "&lt;b&gt;Edited"]);
    let run = scene.json(&["runs"])[0]["run"].as_str().expect("an id").to_owned();
    visitor.sees(&format!("run?id={run}"), &["Verification of items", &format!("verification?run={run}")]);
    visitor.sees(&format!("verification?run={run}"), &["&lt;b&gt;Edited"]);
    visitor.sees("runs", &["1 differing, 1 missing"]);
    assert_eq!(scene.take_writes(), [""; 0]);

    visitor.finish(&scene, "verify", &visitor.form(PAGE, "verify", "data-confirm"));
    assert_eq!(scene.take_writes(), ["PUT /api/products/A-001", "PUT /api/products/A-002"]);
    visitor.sees(PAGE, &[">repaired<"]);
    visitor.sees("", &["Nothing needs a person"]);
}

#[test]
fn a_conflict_is_resolved_only_as_the_page_showed_it() {
    let quarrel = Quarrel::new();
    let serving = Serving::start(&quarrel);
    let visitor = Visitor::sign_in(&serving, &create_token(&quarrel, "none", "full"));
    let (record, both) =
        ("record?route=out&partition=default&key=A", ["&quot;Ours&quot;", "&lt;b&gt;Theirs", "Take the target"]);
    visitor.sees("queue?status=conflict", &both);
    visitor.sees(record, &both);

    let stale = visitor.form(record, "mend", "Take the target");
    quarrel.theirs.edit("A", json!({"name": "Later"}));
    quarrel.call(&["queue", "retry", "out", "A"]).exits(3);
    quarrel.call(&["run", "back"]).exits(3);
    visitor.is_refused("mend", &stale, "other values than the page showed");
    let fresh = visitor.form(record, "mend", "Take the target");
    visitor.finish(&quarrel, "mend", &fresh);
    assert_eq!(quarrel.names("A"), ["Later", "Later"]);
    visitor.is_refused("mend", &fresh, "is in no conflict");

    let selection = format!(r#"{}&do=source&entry=["out","default","B"]"#, visitor.form("queue", "mend", ""));
    visitor.finish(&quarrel, "mend", &selection);
    assert_eq!(quarrel.names("B"), ["Ours", "Ours"]);
}
