//! The settings of `business-central`.

use erpsync_core::config::Auth;

use crate::configuration::{SOUND, assert_changes, check, config_with, errors, field, warnings, webhook_preset};

#[test]
fn it_brings_its_presets_unless_the_file_says_otherwise() {
    let config = check(SOUND).unwrap().config;
    let bc = &config.connections["bc"];
    let Some(Auth::Oauth2 { token_url, scope: Some(scope), .. }) = &bc.auth else { panic!("{:?}", bc.auth) };
    assert_eq!(token_url, "https://login.microsoftonline.com/contoso.onmicrosoft.com/oauth2/v2.0/token");
    assert_eq!(scope, "https://api.businesscentral.dynamics.com/.default");
    assert_eq!((bc.limits.concurrency, bc.limits.per_minute), (Some(5), Some(1200)));
    assert_eq!(webhook_preset(&config, "bc"), (r#""business_central""#.into(), 60));
    assert_eq!(config.routes["customers"].source.changed, field("lastModifiedDateTime"));
    let own = "token_url: https://login.example.com/token\n    limits: {concurrency: 2}";
    let bc = &config_with("tenant: contoso.onmicrosoft.com", own).connections["bc"];
    assert_eq!((bc.limits.concurrency, bc.limits.per_minute), (Some(2), Some(1200)));
    assert!(matches!(&bc.auth, Some(Auth::Oauth2 { token_url, .. }) if token_url == "https://login.example.com/token"));
}

#[test]
fn quoted_text_in_a_filter_is_no_lambda() {
    let quoted = config_with("entity: customers", "entity: customers, filter: \"city eq 'a/any(b'\"");
    assert_eq!(quoted.routes["customers"].source.filter.as_deref(), Some("city eq 'a/any(b'"));
}

#[test]
fn a_mistake_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        /api/v2.0 | /api/v2.0/companies | 20 | must end in `/api/v2.0`, or in a custom API's version write it as in
        tenant: contoso.onmicrosoft.com | # | 19 | add `tenant: contoso.onmicrosoft.com`
        11111111-2222-4333-8444-555555555555 | CRONUS | 21 | write the company's `id`, which is a GUID
        entity: customers | entity: customers, filter: "lines/any(l: l/n gt 0)" | 42 | gives every row keep such records back with `skip`
        items, on_delete: delete | items | 38 | needs `on_delete` add `on_delete:` with `delete`, `keep`
        entity: items | entity: items, create: POST /items | 38 | takes no `create` use either `entity`, or requests
        entity: items | entity: items, update: PATCH /items | 38 | can only be `never` or `always` remove it
        entity: items | entity: items, batch: {size: 101} | 38 | at most 100 records in a batch write `size: 100`
        entity: items | entity: items, batch: 20 | 38 | write it as in `batch: {size: 20}`
        "#,
        errors,
    );
}

#[test]
fn what_is_risky_gets_a_warning() {
    assert_changes(
        SOUND,
        r#"
        {number: | {displayName: | 38 | there is no `match`
        "#,
        warnings,
    );
}
