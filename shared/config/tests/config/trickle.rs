//! `approach: trickle`.

use std::time::Duration;

use erpsync_core::config::Approach;

use crate::check;
use crate::support::{assert_changes, warnings};

const SOUND: &str = r#"version: 1
connections:
  erp:
    type: rest
    url: https://erp.example.com
    webhook: {scheme: token, secret: "${secrets.HOOK}", grace: 1h}
  plain: {type: odata, url: "https://plain.example.com"}
routes:
  items:
    source: {connection: erp, key: Code, list: GET /items, get: "GET /items/${key}", approach: trickle}
    triggers:
      - every: 5m
      - {every: 1d, run: full}
  prices:
    source: {connection: erp, key: Id, list: GET /prices, get: "GET /prices/${key}"}
    triggers:
      - {every: 5m, approach: Trickle}
      - every: 7d
"#;

#[test]
fn a_source_or_a_schedule_requests_trickle() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    let config = checked.config;
    assert_eq!(config.routes["items"].source.approach, Some(Approach::Trickle));
    assert_eq!(config.routes["prices"].schedules[0].approach, Some(Approach::Trickle));
    assert!(config.has_loop("items") && config.has_loop("prices"));
    assert_eq!(config.connections["erp"].webhook.as_ref().unwrap().grace, Duration::from_hours(1));
}

#[test]
fn a_loop_that_cannot_be_proven_or_checked_gets_one_warning() {
    assert_changes(
        SOUND,
        r#"
        erp, key: Code, list: GET /items, get: "GET /items/${key}" | plain, key: Code, entity: Items | 10 | always falls back
        erp, key: Id, list: GET /prices, get: "GET /prices/${key}" | plain, key: Id, entity: Prices | 17 | has no `webhook`
        , get: "GET /items/${key}" | | 10 | has no `get`
        run: full | run: incremental | 10 | no full run
        - {every: 1d, run: full} | - event: changed | 10 | no full run
        triggers:\n      - every: 5m\n      - {every: 1d, run: full} | | 10 | no full run
        - every: 7d | | 17 | no full run
        "#,
        warnings,
    );
}

#[test]
fn the_trickle_example_checks_cleanly() {
    let checked = check(include_str!("../../../../examples/trickle.yaml")).unwrap();
    assert_eq!(checked.warnings, []);
    let config = checked.config;
    assert!(config.connections["erp"].listing.is_some() && config.has_loop("items") && config.has_loop("movements"));
    assert_eq!(config.routes["movements"].refresh[0].route, "items");
}
