//! The three complete examples, as `erpsync demo NAME` runs them against the sandbox, and `demo --serve`.

use serde_json::{Value, json};

use crate::support::{Project, Serving, eventually};

/// What each step showed, by its name.
fn steps_of(name: &str) -> Value {
    let mut project = Project::empty();
    project.set_variable("ERPSYNC_SECRET_SHOP_TOKEN_SECRET", "a real secret, which the demo must not use");
    let shown = project.json(&["demo", name]);
    assert!(!project.path(".erpsync").exists());
    let steps = shown["steps"].as_array().expect("the demo gives its steps by name").iter();
    let steps: Value = steps
        .map(|step| (step["step"].as_str().expect("the demo gives its steps by name"), step["seen"].clone()))
        .collect();
    assert_eq!(steps["totals"]["broken_rules"], json!([]));
    steps
}

#[test]
fn sap_items_prices_and_stock_reach_magento_and_no_order_comes_back_twice() {
    let steps = steps_of("sap-magento");
    let holds = |step: &str, product: &str| {
        let products = steps[step]["the_shop_holds"].as_array().unwrap();
        assert!(products.len() == 3 && products.contains(&json!(product)), "{step}: {products:?}");
    };
    holds("first load", "A-100 (Desk lamp at 20; 12 in stock)");
    holds("an event", "A-200 (Office chair at 129; 4 in stock)");
    holds("a goods receipt", "A-100 (Desk lamp at 20; 42 in stock)");
    holds("a goods receipt", "B/300 XL (Bookshelf at 89; 7 in stock)");
    holds("the nightly run", "B/300 XL (Bookshelf at 95; 7 in stock)");
    for step in ["orders", "none twice"] {
        assert_eq!(steps[step]["orders_in_sap"], json!(["1-000000002", "1-000000003"]), "{step}");
    }
    assert_eq!(steps["totals"]["logins"], 1);
}

#[test]
fn the_ledgers_of_fifty_divisions_are_replicated_by_trickle_within_the_quotas() {
    let steps = steps_of("exact-ledger");
    let read = |step: &str| {
        ["divisions_read", "rows_inserted", "rows_deleted"].map(|count| steps[step][count].as_u64().unwrap())
    };
    assert_eq!(steps["set-up"]["subscriptions"], 50 * 7);
    assert_eq!(read("first load"), [50, 50 * (15 + 5 + 4), 0]);
    assert_eq!(read("trickle"), [3, 4, 3]);
    assert_eq!(steps["trickle"]["calls_to_sync_endpoints"], 3 * 2);
    assert_eq!(read("quiet run"), [0, 0, 0]);
    assert_eq!(read("morning read"), [50, 2, 0]);
    let totals = &steps["totals"];
    assert_eq!([&totals["ledger_lines_in_exact"], &totals["ledger_lines_replicated"]], [753, 753]);
    assert_eq!(totals["calls_beyond_a_quota"], 0);
}

#[test]
fn a_business_central_catalog_with_variants_and_its_customers_reach_magento_in_two_lanes() {
    let steps = steps_of("business-central-magento");
    assert_eq!(steps["set-up"], json!({"subscriptions": 3, "lanes": ["catalog", "customers"]}));
    let loaded = json!({
        "categories": ["Clothing"],
        "products": ["MUG at 8", "SHIRT with 2 variants", "SHIRT-M at 30", "SHIRT-S at 30"],
        "customers": ["c100@example.com", "c200@example.com"],
    });
    assert_eq!(steps["first load"], loaded);
    let at_the_end = json!({
        "categories": ["Clothing"],
        "products": ["CUP at 8", "SHIRT with 3 variants", "SHIRT-L at 25", "SHIRT-M at 25", "SHIRT-S at 25"],
        "customers": ["c100@example.com", "c200@example.com", "c400@example.com"],
    });
    assert_eq!(steps["a renamed item"], at_the_end);
}

#[test]
fn the_served_demo_takes_its_token_has_troubles_to_fix_keeps_changing_and_leaves_nothing_behind() {
    let (mut project, temporary) = (Project::empty(), tempfile::tempdir().unwrap());
    project.set_variable("TMPDIR", temporary.path().to_str().unwrap());
    project.call(&["demo", "--listen", "127.0.0.1:0"]).exits(2).tells(&["--serve"]);
    let (demo, shown) = Serving::start_with(&project, &["demo", "--serve"]);
    let token = shown["token"].as_str().unwrap();
    let sign_in = |token: &str| demo.request("POST", "/sign-in", &[], &format!("token={token}")).status;
    assert_eq!([sign_in("wrong"), sign_in(token)], [401, 303]);

    let bearer = format!("Bearer {token}");
    let list = |path: &str| {
        let answer = demo.request("GET", &format!("/api/v1/{path}"), &[("authorization", &bearer)], "");
        answer.body["items"].as_array().unwrap().clone()
    };
    let route = |name: &str| list("routes").into_iter().find(|route| route["route"] == name).unwrap();
    assert_eq!(route("products")["queue"]["parked"], 4);
    assert_eq!(route("customers")["held_deletes"], 12);
    assert_eq!(route("ledger")["paused"], true);
    assert_eq!(route("ledger")["triggers"], json!(["every 15m", "full daily at 02:00 (UTC)"]));
    eventually("an event has brought a new price to the shop", || {
        list("runs?route=products").into_iter().find(|run| {
            run["trigger"] == "event" && run["totals"]["updated"].as_u64() > Some(0) && run["totals"]["delivered"] != 0
        })
    });

    assert_eq!(temporary.path().read_dir().unwrap().count(), 1);
    demo.signal("INT");
    demo.wait();
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
    assert!(!project.path(".erpsync").exists());
}
