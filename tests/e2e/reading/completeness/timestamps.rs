//! Change timestamps without a zone, or in a rarer format.

use std::time::Duration;

use erpsync_sandbox::TimestampStyle;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Api, listed};
use crate::support::{ODATA, REST, Scene, assert_has, item, items, rows_served};

#[test]
fn a_late_commit_arrives_from_any_zone_that_nobody_stated() {
    for (setup, zone) in [(REST, "America/Bogota"), (REST, "Pacific/Honolulu"), (ODATA, "Pacific/Auckland")] {
        let scene = Scene::of(items(TimestampStyle::Local(zone)), setup);
        scene.stock(24);
        (100..124).for_each(|number| scene.items.put_at(item(number), "2031-05-06T10:00:25Z"));
        scene.sync();

        scene.items.put_at(item(200), "2031-05-06T10:00:01Z");
        assert_has(&scene.catch_up(), json!({"inserted": 1}));

        scene.erp.clock().advance(Duration::from_hours(27));
        scene.catch_up();
        scene.erp.take_log();
        scene.catch_up();
        assert_eq!(rows_served(&scene.erp.log()), 0, "{zone}");
    }
}

#[test]
fn each_standard_spelling_is_read_incrementally() {
    const ISO: &str = "%Y-%m-%dT%H:%M:%SZ";
    let spellings = [
        ("%a, %d %b %Y %H:%M:%S GMT", None),
        ("%a, %d %b %Y %H:%M:%S +0000", None),
        ("%Y%m%dT%H%M%SZ", None),
        ("%Y%m%d%H%M%S", None),
        ("%Y-%m-%dT%H:%M:%S,250+0000", Some(ISO)),
        ("%Y-%m-%d %H:%M:%S UTC", Some(ISO)),
        ("%Y-%m-%d %H:%M:%S +00:00", Some(ISO)),
        ("/Date(%s000+0000)/", Some(ISO)),
        ("%s.250", Some("%s")),
    ];
    let at: Timestamp = "2020-01-02T03:04:05Z".parse().unwrap();
    for (spelling, since) in spellings {
        let api = Api::rest(0, "rows: data, changed: at", move |state, asked| {
            state.log.extend(asked.query.get("since").cloned());
            listed(vec![json!({"id": 1, "at": at.strftime(spelling).to_string()})], json!({}))
        });
        api.run(&[]).exits(0);
        assert_has(&api.run(&[]).exits(0).json()["partitions"][0], json!({"actual": "incremental"}));
        let with_overlap = (at - SignedDuration::from_mins(5)).strftime(since.unwrap_or(spelling)).to_string();
        assert_eq!(api.take_log().last(), Some(&with_overlap));
    }
}
