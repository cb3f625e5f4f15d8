use std::time::Duration;

use erpsync_core::config::{
    Approach, EventPart, EventShape, EventTrigger, Schedule, Timing, Webhook, WebhookScheme, WebhookSecret,
};
use erpsync_core::events::EventOperation::{Changed, Created, Deleted};
use erpsync_core::job::RunType;

use crate::check;
use crate::support::{assert_changes, errors};

const SOUND: &str = r#"version: 1
public_url: https://sync.example.com/
connections:
  erp:
    type: rest
    url: https://erp.example.com
    webhook:
      scheme: hmac
      header: X-Sign
      secret: ${secrets.HOOK}
      events: {list: /value, entity: Items, key: [/a~1b, /ids/0], operation: /type}
routes:
  items:
    source: {connection: erp, entity: Items, key: Code, changed: At, list: "GET /i?s=${since}", get: "GET /i/${key}"}
    triggers:
      - {event: [created, Deleted], when: "${row.Active}"}
      - {event: changed, entity: prices, keys: "${row.Item}"}
      - every: 30m
      - {cron: "0  2 * * *", timezone: europe/amsterdam, run: full, spread: 10m}
  prices:
    source: {connection: erp, key: Id, list: GET /p, get: "GET /p/${key}"}
    triggers: {cron: 0 3 29 2 *, approach: copy}
"#;

fn path(steps: &[&str]) -> Vec<String> {
    steps.iter().map(ToString::to_string).collect()
}

#[test]
fn triggers_are_read_with_their_defaults() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    let routes = checked.config.routes;
    let cron = |pattern: &str, zone: &str| Timing::Cron { pattern: pattern.into(), timezone: zone.into() };
    let plain = |timing| Schedule {
        verifies: false,
        timing,
        run_type: RunType::Incremental,
        approach: None,
        spread: Duration::ZERO,
        max_items: None,
    };
    let nightly = plain(cron("0 2 * * *", "Europe/Amsterdam"));
    let nightly = Schedule { run_type: RunType::Full, spread: Duration::from_mins(10), ..nightly };
    assert_eq!(routes["items"].schedules, [plain(Timing::Every(Duration::from_mins(30))), nightly]);
    let copying = Schedule { approach: Some(Approach::Copy), ..plain(cron("0 3 29 2 *", "UTC")) };
    assert_eq!(routes["prices"].schedules, [copying]);
    let text = |text: &str| Some(text.to_owned());
    let own =
        EventTrigger { operations: [Created, Deleted].into(), entity: None, keys: None, when: text("${row.Active}") };
    let other =
        EventTrigger { operations: [Changed].into(), entity: text("prices"), keys: text("${row.Item}"), when: None };
    assert_eq!(routes["items"].event_triggers, [own, other]);
}

#[test]
fn a_webhook_is_read_with_its_defaults() {
    let config = check(SOUND).unwrap().config;
    assert_eq!(config.public_url.as_deref(), Some("https://sync.example.com"));
    let events = EventShape {
        list: path(&["value"]),
        entity: EventPart::Fixed("Items".into()),
        key: vec![path(&["a/b"]), path(&["ids", "0"])],
        operation: EventPart::At(path(&["type"])),
        partition: EventPart::At(path(&["partition"])),
    };
    let scheme = WebhookScheme::Hmac { header: Some("X-Sign".into()) };
    let webhook = Webhook {
        check_every: None,
        scheme,
        secret: WebhookSecret::Named("HOOK".into()),
        events: Some(events),
        grace: Duration::from_mins(15),
    };
    assert_eq!(config.connections["erp"].webhook, Some(webhook));

    let written = check(&SOUND.replace("${secrets.HOOK}", "a$${b")).unwrap().config;
    assert_eq!(written.connections["erp"].webhook.as_ref().unwrap().secret, WebhookSecret::Written("a${b".into()));
}

#[test]
fn a_wrong_trigger_or_webhook_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        sync.example.com/ | sync.example.com/?a=1 | 2 | no user name, query
        scheme: hmac | scheme: hmca | 8 | did you mean `hmac`?
        scheme: hmac | scheme: standard | 9 | takes no `header`
        scheme: hmac | # | 9 | needs `scheme`
        header: X-Sign | header: X Sign | 9 | name of a header
        header: X-Sign | grace: 15 | 9 | a unit
        secret: ${secrets.HOOK} | # | 8 | needs `secret`
        ${secrets.HOOK} | x${secrets.HOOK} | 10 | exactly `${secrets.NAME}`
        ${secrets.HOOK} | ${partition} | 10 | exactly `${secrets.NAME}`
        ${secrets.HOOK} | ${1 + 1} | 10 | exactly `${secrets.NAME}`
        ${secrets.HOOK} | "" | 10 | empty
        list: /value | list: value | 11 | JSON pointer
        /ids/0 | /ids//0 | 11 | JSON pointer
        [/a~1b, /ids/0] | [] | 11 | no pointers
        operation: /type | operation: type | 11 | choices
        operation: /type | partition: nl | 11 | no partition `nl`
        Deleted | delete | 16 | did you mean `deleted`?
        ${row.Active} | row.Active | 16 | not a condition
        ${row.Active} | ${Active} | 16 | not known here
        ${row.Active} | ${event.dta.x} | 16 | did you mean `data`?
        ${row.Active} | ${secrets.HOOK} | 16 | only in a connection
        , get: "GET /i/${key}" | | 16 | route `items` has no `get`
        , get: "GET /p/${key}" | | 17 | route `prices` has no `get`
        entity: prices | entity: stock | 17 | a route that reads `stock`
        list: GET /p, get: "GET /p/${key}"}\n    triggers: {cron: 0 3 29 2 *, approach: copy} | push: true} | 17 | a route that reads `prices`
        ${row.Item} | Item | 17 | plain text
        event: changed | event: changed, run: full | 17 | takes no `run`
        every: 30m | every: 0s | 18 | at least 1s
        every: 30m | every: 30 | 18 | a unit
        every: 30m | evry: 30m | 18 | did you mean `every`?
        every: 30m | run: full | 18 | needs `event`, `every` or `cron`
        every: 30m | 30m | 18 | expected keys
        every: 30m | {every: 1h, event: changed} | 18 | only one of
        every: 30m | {every: 1h, timezone: UTC} | 18 | takes no `timezone`
        every: 30m | {every: 1h, when: "${true}"} | 18 | takes no `when`
        every: 30m | {every: 1h, run: drain} | 18 | no queue to drain
        every: 30m | {every: 1h, max_items: 5} | 18 | no queue to drain
        event: changed | event: changed, max_items: 5 | 17 | takes no `max_items`
        run: full | run: full, approach: trickle | 19 | always copies
        every: 30m | cron: */5 * * * * | 18 | quote
        0  2 * * * | 0 0 2 * * * | 19 | five fields
        0  2 * * * | @daily | 19 | five fields
        0  2 * * * | 0 24 * * * | 19 | not a cron pattern
        0  2 * * * | */0 2 * * * | 19 | not a cron pattern
        0  2 * * * | 0 2 30 2 * | 19 | never occurs
        europe/amsterdam | Europe/Amsterdm | 19 | did you mean `Europe/Amsterdam`?
        run: full | run: full, approach: incremental | 19 | always copies
        approach: copy | approach: incremental | 22 | needs the source's `changed`
        "#,
        errors,
    );
}

#[test]
fn a_risky_trigger_or_webhook_gets_a_warning() {
    assert_changes(
        SOUND,
        r#"
        https://sync | http://sync | 2 | plain http
        ${secrets.HOOK} | abc | 10 | credential
        webhook: | # \n  spare:\n    type: rest\n    url: https://a\n    webhook: | 20 | has no `webhook`
        run: full | run: incremental | 16 | no full run
        30m | 59s | 18 | one run a minute
        every: 30m | {every: 30m, spread: 1h} | 18 | longer than `every`
        {cron: 0 3 29 2 *, approach: copy} | {event: changed} | 22 | no full run
        "#,
        |text| check(text).unwrap().warnings,
    );
}

#[test]
fn no_full_run_is_asked_for_where_runs_copy_anyway() {
    let warnings = |source: &str, triggers: &str| {
        let route = format!("  more:\n    source: {{connection: erp, key: Id, {source}}}\n    triggers: {triggers}\n");
        let warnings = check(&format!("{SOUND}{route}")).unwrap().warnings;
        warnings.iter().map(|warning| warning.message[..20].to_owned()).collect::<Vec<_>>()
    };
    let stamped = r#"changed: At, list: "GET /m?s=${since}""#;
    assert_eq!(warnings(stamped, "[{every: 1h}]"), ["no full run stands b"]);
    assert_eq!(warnings("list: GET /m", "[{event: changed}]"), ["the source has no `g"]);
    for (source, triggers) in [
        ("list: GET /m", "[{every: 1h}]"),
        (stamped, "[]"),
        (stamped, "[{every: 1h}, {every: 1d, approach: copy}]"),
        (&format!("{stamped}, approach: copy"), "[{every: 1h}]"),
    ] {
        assert_eq!(warnings(source, triggers), [""; 0], "{source} {triggers}");
    }
}

#[test]
fn the_unattended_example_checks_cleanly() {
    let checked = check(include_str!("../../../../examples/unattended.yaml")).unwrap();
    assert_eq!(checked.warnings, []);
    let route = &checked.config.routes["products"];
    assert_eq!((route.event_triggers.len(), route.schedules.len()), (2, 2));
}
