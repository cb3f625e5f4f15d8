//! How `queue list` keeps a long queue readable.

use erpsync_sandbox::Fault;
use serde_json::json;

use crate::support::{ODATA, Scene, Setup, assert_has, code};

/// The lines under the header, with single spaces.
fn listed(scene: &Scene, flags: &[&str]) -> Vec<String> {
    let text = scene.call(&[&["queue", "list"], flags].concat()).exits(0).stdout;
    text.lines().skip(1).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn four_hundred_entries_of_one_cause_read_as_one_line_and_are_retried_together() {
    let scene = Scene::with_items(ODATA, 402);
    scene.products.refuse("The tax class is unknown", |product| product["Code"] != code(401));
    let other = scene.shop.when(|request| request.path.ends_with("A-400")).then(Fault::reply(409, &[], "Locked"));
    scene.run(&[]).exits(3);
    let [many, one] = &listed(&scene, &[])[..] else { panic!("{:?}", listed(&scene, &[])) };
    assert!(many.starts_with("items nl synchronize failed 400 0 A-000, A-001, A-002, … PUT …: 422"), "{many}");
    assert!(many.contains("The tax class is unknown") && one.ends_with("A-400: 409 Conflict: Locked"), "{many}\n{one}");
    assert_eq!([&["--each"][..], &["items", "A-007", "A-008"]].map(|flags| listed(&scene, flags).len()), [401, 2]);

    scene.products.accept_all();
    let retried = scene.call(&["queue", "retry", "--error", "TAX class", "--json"]).exits(3).json();
    assert_eq!((&retried["entries"], &retried["totals"]["delivered"]), (&json!(400), &json!(400)));
    other.clear();
    scene.call(&["queue", "retry", "items", "A-400"]).exits(0).prints(&["1 entry", "1 record delivered"]);
    scene.assert_in_step();
    scene.call(&["queue", "retry", "--all"]).exits(0).prints(&["No entries match"]);
}

#[test]
fn errors_that_quote_their_own_values_are_grouped_and_those_of_other_fields_are_not() {
    let scene = Scene::new(Setup { map: "slug: '${slug(Name)}'", ..ODATA });
    let answers = [
        ("Big Anvil", "URL key 'big-anvil' is used by product 17"),
        ("Axe", "URL key 'axe' is used by product 2054"),
        ("Saw", "The 'weight' attribute is required"),
        ("Rake", "The 'color' attribute is required"),
    ];
    for (number, (name, answer)) in answers.into_iter().enumerate() {
        scene.items.put(json!({"Code": code(number), "Name": name}));
        scene.shop.when(move |request| request.path.ends_with(&code(number))).then(Fault::reply(400, &[], answer));
    }
    scene.run(&[]).exits(3);
    let lines = listed(&scene, &[]);
    assert_eq!(lines.len(), 3, "{lines:?}");
    assert!(lines[0].ends_with("A-000, A-001 PUT …: 400 Bad Request: URL key '…' is used by product …"), "{lines:?}");
}

#[test]
fn a_long_queue_is_cut_short_in_text_and_filters_still_find_what_is_parked_at_its_end() {
    let scene = Scene::new(ODATA);
    scene.items.put(json!({"Code": "Z"}));
    scene.products.refuse("No name", |_| true);
    scene.run(&[]).exits(3);
    (0..5).for_each(|_| drop(scene.call(&["queue", "sync"]).exits(3)));
    assert_has(&scene.json(&["status"])[0]["queue"], json!({"undelivered": 1, "parked": 1}));
    scene.call(&["status"]).exits(0).prints(&["PARKED"]);
    scene.stock(1600);
    scene.run(&["--type", "full", "--no-deliver"]).exits(3);
    assert_eq!(scene.json(&["status"])[0]["queue"]["parked"], 1);

    let lines = listed(&scene, &[]);
    assert!(lines[0].contains("new 1000") && lines[2].contains("more entries than these first 1000"), "{lines:?}");
    assert_eq!(listed(&scene, &["--limit", "1601"]).len(), 2);
    for filter in [&["--parked"][..], &["--status", "failed"], &["--error", "no name", "--partition", "nl"]] {
        let lines = listed(&scene, filter);
        assert!(lines.len() == 1 && lines[0].contains("failed 1 1 Z"), "{lines:?}");
    }
    assert_eq!(scene.list(&["queue", "list"]).len(), 1601);
    assert_eq!(scene.json(&["queue", "skip", "--status", "new"]), json!({"entries": 1600}));

    scene.products.accept_all();
    scene.call(&["queue", "sync"]).exits(3);
    scene.call(&["queue", "retry", "--parked"]).exits(0);
    assert_eq!(scene.products.len(), 1);
}
