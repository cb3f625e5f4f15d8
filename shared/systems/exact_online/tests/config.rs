//! The settings of `exact-online`.

use erpsync_core::config::{Auth, Listing};

use crate::configuration::{SOUND, assert_changes, check, config_with, errors, webhook_preset};

#[test]
fn it_brings_its_presets_unless_the_file_says_otherwise() {
    let config = check(SOUND).unwrap().config;
    let exact = &config.connections["exact"];
    assert!(matches!(exact.auth, Some(Auth::Consent { refresh_token: None, .. })));
    assert_eq!((exact.per_partition.concurrency, exact.timezone.as_deref()), (Some(1), Some("Europe/Amsterdam")));
    assert_eq!(exact.listing, Some(Listing::default()));
    assert_eq!(webhook_preset(&config, "exact"), (r#""exact_online""#.into(), 24 * 60));
    let own = "partitions: {all: true, except: [7]}\n    timezone: Europe/London\n    \
               limits: {per_partition: {concurrency: 2}}";
    let exact = &config_with("partitions: all", own).connections["exact"];
    assert_eq!((exact.per_partition.concurrency, exact.timezone.as_deref()), (Some(2), Some("Europe/London")));
    assert_eq!(exact.listing, Some(Listing { except: ["7".into()].into(), ..Listing::default() }));
}

#[test]
fn a_sync_endpoint_is_a_feed_of_changes() {
    let accounts = &check(SOUND).unwrap().config.routes["accounts"].source;
    assert!(
        accounts.has_change_feed && accounts.fields.contains(&"Division".into()) && accounts.topics == ["Accounts"]
    );
}

#[test]
fn a_mistake_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        exactonline.nl | exactonline.nl/api/v1 | 13 | must be only the host write it as in `https://start.exactonline.nl`
        client_id: app-1 | # | 12 | add `client_id: ID`
        partitions: all | # | 12 | add `partitions: all`
        partitions: all | partitions: [Acme] | 14 | `Acme` cannot name a company of this system write the division's `Code`
        partitions: all | partitions: {all: false} | 14 | `all` can only be `true` list the partitions
        partitions: all | partitions: {all: true, field: Code} | 14 | `field`
        sync/CRM/Accounts | accounts | 40 | no endpoint of Exact Online that erpsync knows did you mean `sync/CRM/Accounts`?
        sync/CRM/Accounts | sync/CRM/Acounts | 40 | did you mean `sync/CRM/Accounts`?
        sync/CRM/Accounts | Zzz | 40 | write it as in `sync/CRM/Accounts`, `bulk/CRM/Accounts` or `CRM/Accounts`
        sync/CRM/Accounts | sync/CRM/Accounts, changed: Modified | 40 | takes no `changed` remove it: a sync endpoint is read whole
        sync/CRM/Accounts | sync/CRM/Accounts, filter: Blocked | 40 | takes no `filter` remove it: a sync endpoint is read whole
        sync/CRM/Accounts | sync/CRM/Accounts, key: Code | 40 | names these records by `ID` remove `key`
        sync/CRM/Accounts | sync/CRM/Contacts | 40 | wants the `fields` named list them
        sync/CRM/Accounts | CRM/Accounts, fields: ["*"] | 40 | wants the `fields` named list them
        entity: CRM/Accounts | entity: bulk/CRM/Accounts | 44 | can only be read write to the ordinary endpoint
        entity: CRM/Accounts | entity: sync/CRM/Accounts | 44 | can only be read write to the ordinary endpoint
        entity: CRM/Accounts | entity: CRM/Accounts, batch: {size: 2} | 44 | takes no `batch` remove it: it has no `$batch`
        "#,
        errors,
    );
}
