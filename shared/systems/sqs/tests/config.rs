//! The settings of `sqs`.

use erpsync_core::config::Feed;
use erpsync_core::job::RunType;

use crate::configuration::{assert_changes, check, errors};

const SOUND: &str = r#"version: 1
connections:
  shop: {type: rest, url: "https://shop.example.com"}
  bus:
    type: sqs
    url: https://sqs.eu-west-1.amazonaws.com/123456789012/orders
    enabled: true
routes:
  messages:
    source: {connection: bus, key: number}
    triggers: {every: 1m}
    target: {connection: shop, upsert: "PUT /seen/${id}"}
"#;

#[test]
fn the_connection_is_one_queue_that_schedules_drain() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    assert_eq!(checked.config.connections["bus"].partitions, ["default"]);
    let route = &checked.config.routes["messages"];
    assert_eq!((&route.source.feed, route.schedules[0].run_type), (&Feed::Messages, RunType::Drain));
    assert_eq!(serde_json::to_string(&route.source.feed).unwrap(), r#""sqs""#);
}

#[test]
fn a_mistake_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        https://sqs.eu-west-1.amazonaws.com/123456789012/orders | arn:aws:sqs:eu-west-1:1:orders | 6 | URL of a queue
        /123456789012/orders | / | 6 | URL of a queue
        /123456789012/ | /${secrets.ACCOUNT}/ | 6 | cannot be computed
        url: https://sqs | # | 5 | needs `url`
        enabled: true | auth: {type: bearer, token: x} | 7 | AWS environment
        enabled: true | headers: {A: b} | 7 | takes no `headers`
        enabled: true | tls: insecure | 7 | takes no `tls`
        enabled: true | partitions: [a] | 7 | takes no `partitions`
        enabled: true | webhook: {scheme: token} | 7 | takes no `webhook`
        enabled: true | limits: {per_day: 5} | 7 | takes no `limits`
        {connection: shop, upsert | {connection: bus, upsert | 12 | can only be a source
        key: number | key: number, next: GET /a | 10 | an sqs source takes no `next`
        key: number | key: number, rows: a | 10 | takes no `rows`
        "#,
        errors,
    );
}

#[test]
fn a_refused_key_shows_no_credential() {
    for line in ["auth: {type: bearer, token: hunter2}", "webhook: hunter2", "webhook: {key: hunter2}"] {
        let problems = errors(&SOUND.replace("enabled: true", line));
        assert!(!problems.is_empty() && !format!("{problems:?}").contains("hunter2"), "{problems:?}");
    }
}
