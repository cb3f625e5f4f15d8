//! The settings of `sap-b1`.

use erpsync_config::{Scope, Template};
use erpsync_core::config::{Auth, RowValue, SplitTimestamp};

use crate::configuration::{SOUND, assert_changes, check, config_with, errors, json, warnings, webhook_preset};

#[test]
fn it_brings_its_presets_unless_the_file_says_otherwise() {
    let config = check(SOUND).unwrap().config;
    let login = Auth::Session { username: "manager".into(), password: "${secrets.SAP}".into() };
    assert_eq!(config.connections["sap"].auth, Some(login));
    assert_eq!(webhook_preset(&config, "sap"), (r#""sap_b1""#.into(), 15));
    assert_eq!(webhook_preset(&config_with("grace: 1m", "check_every: 2m"), "sap").1, 2);
}

#[test]
fn a_timestamp_is_joined_from_a_date_and_a_time() {
    let items = &check(SOUND).unwrap().config.routes["items"].source;
    let Some(RowValue::Expression(changed)) = &items.changed else { panic!("{:?}", items.changed) };
    for (row, moment) in [
        (
            r#"{"UpdateDate": "2031-05-06", "UpdateTime": "18:49:00", "CreateDate": "2030-01-02"}"#,
            "2031-05-06T18:49:00",
        ),
        (r#"{"UpdateDate": null, "UpdateTime": null, "CreateDate": "2030-01-02"}"#, "2030-01-02T00:00:00"),
    ] {
        assert_eq!(Template::parse(changed).unwrap().text(&Scope::new().with_row(&json(row))).unwrap(), moment);
    }
    let items_with = |own: &str| config_with("entity: Items", own).routes["items"].source.clone();
    let own = SplitTimestamp { date: "U_Day".into(), time: Some("U_Time".into()), created: None };
    assert_eq!(items_with("entity: Items, changed: [U_Day, U_Time]").split_stamp, Some(own));
    let without = items_with("entity: Items, changed: none");
    assert_eq!((without.changed, without.split_stamp), (None, None));
    assert!(items_with("entity: Items, key: BarCode").widens_events);
}

#[test]
fn a_mistake_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        /b1s/v2 | /b1s | 5 | must end in `/b1s/v2` write it as in `https://sap.example.com:50000/b1s/v2`
        username: manager | # | 4 | add `username: NAME`
        password: "${secrets.SAP}" | # | 4 | add `password: "${secrets.NAME}"`
        partitions: [ACME] | # | 4 | add `partitions: [COMPANY_DATABASE]`
        [ACME] | all | 6 | cannot be asked for its companies list them
        grace: 1m | check_every: 25h | 10 | every second to every day write `1h`
        grace: 1m | check_every: 0s | 10 | every second to every day write `1h`
        grace: 1m | scheme: hmac | 10 | `scheme`
        , secret: "${secrets.SAP_HOOK}" | | 10 | add `secret: "${secrets.NAME}"`
        ${secrets.SAP_HOOK} | a${secrets.SAP_HOOK} | 10 | cannot be empty or computed write exactly `${secrets.NAME}`
        , entity: Items | | 36 | add `entity: Items`
        entity: Items | entity: Items, list: GET /Items | 36 | takes no `list` remove it: `entity` is enough
        entity: Items | entity: Territories | 36 | add `key: Code`
        entity: Items | entity: Items, changed: [A, B, C] | 36 | a date field and a time field write `[UpdateDate, UpdateTime]`
        NumAtCard: | Comments: | 48 | could be written twice map `NumAtCard`, or name the field that holds the source's id
        on_delete: keep | on_delete: {set: {Comments: gone}} | 48 | no field can be set add `update: always`, or write `keep`
        "#,
        errors,
    );
}

#[test]
fn what_is_risky_gets_a_warning() {
    assert_changes(
        SOUND,
        r#"
        timezone: Europe/Berlin | # | 4 | up to a day's changes again add the zone of the server's clock
        "#,
        warnings,
    );
}
