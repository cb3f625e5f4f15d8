//! Queues and `push`, and the schedules that suit them.

use erpsync_config::secrets_of;
use erpsync_core::config::{Feed, NO_CONNECTION, RowValue};
use erpsync_core::job::RunType;

use crate::check;
use crate::support::{assert_changes, errors, warnings};

const SOUND: &str = r#"version: 1
connections:
  erp: {type: odata, url: "https://erp.example.com/${partition}", partitions: [nl, be]}
  shop: {type: rest, url: "https://shop.example.com"}
  bus:
    type: rest
    url: https://bus.example.com
    enabled: true
routes:
  orders:
    source:
      connection: shop
      key: id
      next: POST /queue/next
      ack: DELETE /queue/${row.receipt}
      rows: data.items
    triggers:
      - {every: 5m, max_items: 50}
      - {every: 1d, run: full}
    target: {connection: shop, upsert: "PUT /seen/${id}"}
  outbox:
    source: {connection: erp, key: Id, next: GET /Outbox, ack: "DELETE /Outbox(${key})", changed: "${At ?? Made}"}
  messages:
    source: {connection: bus, key: number, next: GET /next, ack: "DELETE /${key}"}
    triggers: {every: 1m, run: drain}
  notes:
    source: {push: true, key: note}
  memos:
    source: {push: true, key: memo, connection: erp}
"#;

#[test]
fn each_kind_of_feed_is_read() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    let source = |route: &str| &checked.config.routes[route].source;
    let Feed::Queue { next, ack } = &source("orders").feed else { panic!("{:?}", source("orders")) };
    assert_eq!([&next.method, &next.path, &ack.method], ["POST", "/queue/next", "DELETE"]);
    assert_eq!(source("orders").rows, ["data", "items"]);
    assert!(matches!(source("outbox").feed, Feed::Queue { .. }) && source("outbox").rows.is_empty());
    assert_eq!(source("outbox").changed, Some(RowValue::Expression("${At ?? Made}".into())));
    for (route, feed, connection) in [("notes", Feed::Push, NO_CONNECTION), ("memos", Feed::Push, "erp")] {
        assert_eq!((&source(route).feed, &*source(route).connection), (&feed, connection));
    }
}

#[test]
fn a_schedule_of_a_drained_route_drains_unless_it_says_otherwise() {
    let routes = check(SOUND).unwrap().config.routes;
    let runs = |route: &str| routes[route].schedules.iter().map(|it| (it.run_type, it.max_items)).collect::<Vec<_>>();
    assert_eq!(runs("orders"), [(RunType::Drain, Some(50)), (RunType::Full, None)]);
    assert_eq!(runs("messages"), [(RunType::Drain, None)]);
}

#[test]
fn a_placeholder_connection_is_there_only_for_pushed_routes_without_a_connection() {
    let pushed = "version: 1\nroutes:\n  notes:\n    source: {push: true, key: id}\n";
    let checked = check(pushed).unwrap();
    assert_eq!(checked.warnings, []);
    let placeholder = &checked.config.connections[NO_CONNECTION];
    assert_eq!(placeholder.partitions, ["default"]);
    assert!(secrets_of(placeholder).is_empty());

    let named = check(&SOUND.replace("key: note", "key: note, connection: shop")).unwrap().config;
    assert_eq!(named.connections.keys().collect::<Vec<_>>(), ["bus", "erp", "shop"]);
    assert!(errors("version: 1\n")[0].message.contains("needs `connections`"));
}

#[test]
fn a_wrong_queue_or_push_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        next: POST /queue/next | # | 12 | needs `next`
        ack: DELETE | # | 12 | needs `ack`
        ack: DELETE | akc: DELETE | 15 | did you mean `ack`?
        POST /queue/next | DELETE /queue/next | 14 | `GET`, `POST`, `PUT` or `PATCH`
        /queue/next | /queue/${key} | 14 | `key` is not known
        /queue/next | /queue?s=${since} | 14 | `since` is not known
        ${row.receipt} | ${receipt} | 15 | `receipt` is not known
        rows: data.items | list: GET /orders | 16 | a queue takes no `list`
        rows: data.items | get: GET /orders/${key} | 16 | takes no `get`
        rows: data.items | paging: {type: next_link} | 16 | takes no `paging`
        rows: data.items | filter: a | 16 | takes no `filter`
        rows: data.items | approach: incremental | 16 | takes no `approach`
        rows: data.items | max_deletes: 5% | 16 | takes no `max_deletes`
        rows: data.items | overlap: 5m | 16 | takes no `overlap`
        rows: data.items | ignore: id | 16 | key field
        max_items: 50 | max_items: 0 | 18 | from 1 to
        max_items: 50 | approach: trickle | 18 | no approach to choose
        run: full | run: full, max_items: 5 | 19 | only a drain
        key: Id, | key: Id, entity: Outbox, | 22 | takes no `entity`
        connection: bus | connection: bsu | 24 | did you mean `bus`?
        key: number | label: number | 24 | needs `key`
        key: note | label: note | 27 | needs `key`
        key: note | key: note, list: GET /a | 27 | with `push` takes no `list`
        key: note | key: note, ack: GET /a | 27 | takes no `ack`
        key: note | key: note, connection: (none) | 27 | no connection `(none)`
        push: true | push: sure | 27 | `true` or `false`
        push: true | psuh: true | 27 | did you mean `push`?
        push: true | push: false | 27 | needs `connection`
        key: note} | key: note}\n    triggers: {every: 1h, run: drain} | 28 | no queue to drain
        "#,
        errors,
    );
}

#[test]
fn a_queue_or_trigger_that_cannot_do_its_work_gets_a_warning() {
    assert_changes(
        SOUND,
        r#"
        /${row.receipt} | | 15 | which item
        max_items: 50} | max_items: 50}\n      - event: changed | 19 | no event starts a run
        run: full | run: incremental | 19 | nothing to read
        - {every: 5m, max_items: 50} | | 19 | no schedule drains
        target: { | # | 19 | nothing to do
        erp.example.com/${partition} | erp.example.com | 22 | drain the same queue
        key: note} | key: note}\n    triggers: {every: 1h} | 28 | start their own runs
        key: note} | key: note}\n    triggers: {event: changed, when: "${row.A}"} | 28 | no event starts a run
        "#,
        warnings,
    );
}
