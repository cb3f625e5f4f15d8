//! A file with routes between the named systems, which each system's tests vary, and what holds for all of them.

use erpsync_core::config::{Config, RowValue, Writes};

pub(crate) use crate::config_support::{assert_changes, check, errors, json, warnings};

pub(crate) const SOUND: &str = r#"version: 1
connections:
  sap:
    type: sap-b1
    url: https://sap.example.com:50000/b1s/v2
    partitions: [ACME]
    username: manager
    password: "${secrets.SAP}"
    timezone: Europe/Berlin
    webhook: {grace: 1m, secret: "${secrets.SAP_HOOK}"}
  exact:
    type: exact-online
    url: https://start.exactonline.nl
    partitions: all
    client_id: app-1
    client_secret: "${secrets.EXACT}"
    webhook: {secret: "${secrets.EXACT_HOOK}"}
  bc:
    type: business-central
    url: https://api.businesscentral.dynamics.com/v2.0/production/api/v2.0
    partitions: [11111111-2222-4333-8444-555555555555]
    tenant: contoso.onmicrosoft.com
    client_id: app-2
    client_secret: "${secrets.BC}"
    webhook: {secret: "${secrets.BC_HOOK}"}
  shop:
    type: magento
    url: https://shop.example.com
    consumer_key: key-1
    consumer_secret: "${secrets.CONSUMER}"
    access_token: "${secrets.ACCESS}"
    token_secret: "${secrets.TOKEN}"
  plain: {type: rest, url: "https://plain.example.com"}
routes:
  items:
    source: {connection: sap, entity: Items}
    map: {number: "${ItemCode}"}
    target: {connection: bc, entity: items, on_delete: delete}
  accounts:
    source: {connection: exact, entity: sync/CRM/Accounts}
  customers:
    source: {connection: bc, entity: customers}
    map: {Code: "${number}"}
    target: {connection: exact, partition: 1001, entity: CRM/Accounts, on_delete: delete}
  orders:
    source: {connection: shop, entity: orders}
    map: {NumAtCard: "${increment_id}", CardCode: WEB}
    target: {connection: sap, entity: Orders, on_delete: keep}
"#;

pub(crate) fn config_with(old: &str, new: &str) -> Config {
    assert!(SOUND.contains(old), "{old}");
    check(&SOUND.replacen(old, new, 1)).unwrap_or_else(|problems| panic!("{}", problems[0])).config
}

pub(crate) fn field(name: &str) -> Option<RowValue> {
    Some(RowValue::Field(name.into()))
}

/// The connection's stored webhook scheme, and the minutes between checks of its subscriptions.
pub(crate) fn webhook_preset(config: &Config, connection: &str) -> (String, u64) {
    let webhook = config.connections[connection].webhook.as_ref().unwrap();
    (serde_json::to_string(&webhook.scheme).unwrap(), webhook.check_every.unwrap().as_secs() / 60)
}

#[test]
fn the_file_has_no_warnings_and_is_read_back_as_it_was_stored() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    let stored = serde_json::to_string(&checked.config).unwrap();
    assert_eq!(serde_json::from_str::<Config>(&stored).unwrap(), checked.config);
}

#[test]
fn the_committed_schema_is_the_generated_one() {
    let is_current = erpsync_config::schema(crate::SYSTEMS) == include_str!("../../config/erpsync.schema.json");
    assert!(is_current, "run `cargo run -- schema > shared/config/erpsync.schema.json`");
}

#[test]
fn a_standard_entity_needs_only_its_name_in_any_letter_case() {
    for (connection, entity, key, label, widens_events) in [
        ("sap", "Items", "ItemCode", Some("ItemName"), false),
        ("sap", "Orders", "DocEntry", Some("DocNum"), false),
        ("sap", "SpecialPrices", "ItemCode CardCode", None, false),
        ("exact", "sync/Financial/TransactionLines", "ID", None, true),
        ("bc", "salesOrders", "id", Some("number"), false),
        ("shop", "orders", "entity_id", Some("increment_id"), false),
    ] {
        let source_of = |written: &str| {
            let source = format!("connection: {connection}, entity: {written}");
            config_with("connection: exact, entity: sync/CRM/Accounts", &source).routes["accounts"].source.clone()
        };
        let source = source_of(entity);
        assert_eq!((source.entity.as_deref(), &*source.key.join(" ")), (Some(entity), key));
        assert_eq!((&source.label, source.widens_events), (&label.and_then(field), widens_events), "{entity}");
        assert_eq!([&source_of(&entity.to_lowercase()), &source_of(&entity.to_uppercase())], [&source; 2]);
    }
}

#[test]
fn a_target_knows_what_finds_a_record_and_writes_a_document_once() {
    let writes = |entity: &str, matches: &[&str], updates| Writes::Entity {
        entity: entity.into(),
        matches: matches.iter().map(|field| field.to_string()).collect(),
        updates,
    };
    for (old, new, route, expected) in [
        ("entity: items", "entity: ITEMS", "items", writes("items", &["number"], true)),
        ("entity: items", "entity: items, update: never", "items", writes("items", &["number"], false)),
        ("entity: CRM/Accounts", "entity: CRM/accounts", "customers", writes("CRM/Accounts", &["Code"], true)),
        ("entity: Orders", "entity: orders", "orders", writes("Orders", &["NumAtCard", "CardCode"], false)),
        (", CardCode: WEB", "", "orders", writes("Orders", &["NumAtCard"], false)),
        ("keep", "keep, match: CardCode, update: always", "orders", writes("Orders", &["CardCode"], true)),
    ] {
        assert_eq!(config_with(old, new).routes[route].target.as_ref().unwrap().writes, expected, "{new}");
    }
}

#[test]
fn a_secret_that_is_written_out_is_warned_of_and_never_shown() {
    for name in ["SAP", "SAP_HOOK", "EXACT", "EXACT_HOOK", "BC", "CONSUMER", "ACCESS", "TOKEN"] {
        let written = |text: &str| SOUND.replacen(&format!("\"${{secrets.{name}}}\""), text, 1);
        let warned = warnings(&written("hunter2"));
        assert!(matches!(&warned[..], [only] if only.help.contains("erpsync secret set")), "{name}: {warned:?}");
        let refused = ["\"hunter2${\"", "[hunter2]", "\"hunter2"].map(|wrong| errors(&written(wrong)));
        assert!(refused.iter().all(|problems| !problems.is_empty()), "{name}: {refused:?}");
        let shown = format!("{warned:?} {refused:?}");
        assert!(!shown.contains("hunter2"), "{name}: {shown}");
    }
}

#[test]
fn a_mistake_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        plain.example.com" | plain.example.com", webhook: {scheme: token, check_every: 1h, secret: "${secrets.A}"} | 33 | `check_every`
        entity: Items | entity: Items, changed: "${A + B}" | 36 | must be a plain field
        bc, entity: items | plain, match: number, entity: items | 38 | a rest target takes no `entity` write requests
        "#,
        errors,
    );
}
