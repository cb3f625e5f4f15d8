//! Connections, sources and targets of the named systems.

use std::time::Duration;

use erpsync_config::{Scope, Template, secrets_of};
use erpsync_core::config::{Auth, Config, Listing, RowValue, SplitStamp, WebhookScheme, Writes};

use crate::problems::{assert_changes, errors, warnings};
use crate::{check, json};

const SOUND: &str = r#"version: 1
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

fn config_with(old: &str, new: &str) -> Config {
    assert!(SOUND.contains(old), "{old}");
    check(&SOUND.replacen(old, new, 1)).unwrap_or_else(|problems| panic!("{}", problems[0])).config
}

fn field(name: &str) -> Option<RowValue> {
    Some(RowValue::Field(name.into()))
}

#[test]
fn each_system_brings_its_presets() {
    let checked = check(SOUND).unwrap();
    assert_eq!(checked.warnings, []);
    let [sap, exact, bc, shop] = ["sap", "exact", "bc", "shop"].map(|name| &checked.config.connections[name]);
    assert_eq!(sap.auth, Some(Auth::Session { username: "manager".into(), password: "${secrets.SAP}".into() }));
    assert!(matches!(exact.auth, Some(Auth::Consent { refresh_token: None, .. })));
    assert_eq!((exact.per_partition.concurrency, exact.timezone.as_deref()), (Some(1), Some("Europe/Amsterdam")));
    assert_eq!(exact.listing, Some(Listing::default()));
    let Some(Auth::Oauth2 { token_url, scope: Some(scope), .. }) = &bc.auth else { panic!("{:?}", bc.auth) };
    assert_eq!(token_url, "https://login.microsoftonline.com/contoso.onmicrosoft.com/oauth2/v2.0/token");
    assert_eq!(scope, "https://api.businesscentral.dynamics.com/.default");
    assert_eq!((bc.limits.concurrency, bc.limits.per_minute), (Some(5), Some(1200)));
    assert!(matches!(shop.auth, Some(Auth::Oauth1 { .. })));
    assert_eq!(secrets_of(shop), ["ACCESS", "CONSUMER", "TOKEN"].map(String::from).into());
    for (connection, scheme, minutes) in [
        (sap, WebhookScheme::SapB1, 15),
        (exact, WebhookScheme::ExactOnline, 24 * 60),
        (bc, WebhookScheme::BusinessCentral, 60),
    ] {
        let webhook = connection.webhook.as_ref().unwrap();
        assert_eq!((&webhook.scheme, webhook.check_every), (&scheme, Some(Duration::from_mins(minutes))));
    }
}

#[test]
fn what_the_file_says_goes_before_a_preset() {
    let own = "partitions: {all: true, except: [7]}\n    timezone: Europe/London\n    \
               limits: {per_partition: {concurrency: 2}}";
    let exact = &config_with("partitions: all", own).connections["exact"];
    assert_eq!((exact.per_partition.concurrency, exact.timezone.as_deref()), (Some(2), Some("Europe/London")));
    assert_eq!(exact.listing, Some(Listing { except: ["7".into()].into(), ..Listing::default() }));
    let own = "token_url: https://login.example.com/token\n    limits: {concurrency: 2}";
    let bc = &config_with("tenant: contoso.onmicrosoft.com", own).connections["bc"];
    assert_eq!((bc.limits.concurrency, bc.limits.per_minute), (Some(2), Some(1200)));
    assert!(matches!(&bc.auth, Some(Auth::Oauth2 { token_url, .. }) if token_url == "https://login.example.com/token"));
    let sap = &config_with("grace: 1m", "check_every: 1s").connections["sap"];
    assert_eq!(sap.webhook.as_ref().unwrap().check_every, Some(Duration::from_secs(1)));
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
fn each_system_knows_its_stamps() {
    let routes = check(SOUND).unwrap().config.routes;
    let [items, accounts, customers, orders] =
        ["items", "accounts", "customers", "orders"].map(|it| &routes[it].source);
    assert_eq!([&customers.changed, &orders.changed], [&field("lastModifiedDateTime"), &field("updated_at")]);
    assert!(
        accounts.has_change_feed && accounts.fields.contains(&"Division".into()) && accounts.topics == ["Accounts"]
    );
    let Some(RowValue::Expression(stamp)) = &items.changed else { panic!("{:?}", items.changed) };
    for (row, moment) in [
        (
            r#"{"UpdateDate": "2031-05-06", "UpdateTime": "18:49:00", "CreateDate": "2030-01-02"}"#,
            "2031-05-06T18:49:00",
        ),
        (r#"{"UpdateDate": null, "UpdateTime": null, "CreateDate": "2030-01-02"}"#, "2030-01-02T00:00:00"),
    ] {
        assert_eq!(Template::parse(stamp).unwrap().text(&Scope::new().with_row(&json(row))).unwrap(), moment);
    }
    let items_with = |own: &str| config_with("entity: Items", own).routes["items"].source.clone();
    let own = SplitStamp { date: "U_Day".into(), time: Some("U_Time".into()), created: None };
    assert_eq!(items_with("entity: Items, changed: [U_Day, U_Time]").split_stamp, Some(own));
    let unstamped = items_with("entity: Items, changed: none");
    assert_eq!((unstamped.changed, unstamped.split_stamp), (None, None));
    assert!(items_with("entity: Items, key: BarCode").widens_events);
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
fn a_wrong_connection_gets_one_error_with_its_line_and_mend() {
    assert_changes(
        SOUND,
        r#"
        /b1s/v2 | /b1s | 5 | must end in `/b1s/v2` write it as in `https://sap.example.com:50000/b1s/v2`
        exactonline.nl | exactonline.nl/api/v1 | 13 | must be only the host write it as in `https://start.exactonline.nl`
        /api/v2.0 | /api/v2.0/companies | 20 | must end in `/api/v2.0`, or in a custom API's version write it as in
        shop.example.com | shop.example.com/rest/V1 | 28 | must be the shop's root write it as in `https://shop.example.com`
        username: manager | # | 4 | add `username: NAME`
        password: "${secrets.SAP}" | # | 4 | add `password: "${secrets.NAME}"`
        client_id: app-1 | # | 12 | add `client_id: ID`
        tenant: contoso.onmicrosoft.com | # | 19 | add `tenant: contoso.onmicrosoft.com`
        token_secret: "${secrets.TOKEN}" | # | 27 | add `token_secret: "${secrets.NAME}"`
        partitions: [ACME] | # | 4 | add `partitions: [COMPANY_DATABASE]`
        partitions: all | # | 12 | add `partitions: all`
        [ACME] | all | 6 | cannot be asked for its companies list them
        consumer_key: key-1 | consumer_key: key-1\n    partitions: all | 30 | cannot be asked for its companies list them
        partitions: all | partitions: [Acme] | 14 | `Acme` cannot name a company of this system write the division's `Code`
        11111111-2222-4333-8444-555555555555 | CRONUS | 21 | write the company's `id`, which is a GUID
        partitions: all | partitions: {all: false} | 14 | `all` can only be `true` list the partitions
        partitions: all | partitions: {all: true, field: Code} | 14 | `field`
        grace: 1m | check_every: 25h | 10 | every second to every day write `1h`
        grace: 1m | check_every: 0s | 10 | every second to every day write `1h`
        grace: 1m | scheme: hmac | 10 | `scheme`
        , secret: "${secrets.SAP_HOOK}" | | 10 | add `secret: "${secrets.NAME}"`
        ${secrets.SAP_HOOK} | a${secrets.SAP_HOOK} | 10 | cannot be empty or computed write exactly `${secrets.NAME}`
        plain.example.com" | plain.example.com", webhook: {scheme: token, check_every: 1h, secret: "${secrets.A}"} | 33 | `check_every`
        "#,
        errors,
    );
}

#[test]
fn magento_takes_a_token_or_the_four_keys() {
    let bearer = "auth: {type: bearer, token: \"${secrets.ACCESS}\"}\n";
    let keys = &SOUND[SOUND.find("consumer_key").unwrap()..SOUND.find("  plain:").unwrap()];
    let auth = Some(Auth::Bearer { token: "${secrets.ACCESS}".into() });
    assert_eq!(config_with(keys, bearer).connections["shop"].auth, auth);
    let both = errors(&SOUND.replacen(keys, &format!("{bearer}    {keys}"), 1));
    let mend = "use either `auth`, or the four keys";
    assert_eq!(both.iter().map(|it| (it.line, &*it.mend)).collect::<Vec<_>>(), [30, 31, 32, 33].map(|at| (at, mend)));
}

#[test]
fn a_wrong_source_gets_one_error_with_its_line_and_mend() {
    assert_changes(
        SOUND,
        r#"
        , entity: Items | | 36 | add `entity: Items`
        entity: Items | entity: Items, list: GET /Items | 36 | takes no `list` remove it: `entity` is enough
        entity: Items | entity: Territories | 36 | add `key: Code`
        entity: Items | entity: Items, changed: [A, B, C] | 36 | a date field and a time field write `[UpdateDate, UpdateTime]`
        entity: Items | entity: Items, changed: "${A + B}" | 36 | must be a plain field
        sync/CRM/Accounts | accounts | 40 | no endpoint of Exact Online that erpsync knows did you mean `sync/CRM/Accounts`?
        sync/CRM/Accounts | sync/CRM/Acounts | 40 | did you mean `sync/CRM/Accounts`?
        sync/CRM/Accounts | Zzz | 40 | write it as in `sync/CRM/Accounts`, `bulk/CRM/Accounts` or `CRM/Accounts`
        sync/CRM/Accounts | sync/CRM/Accounts, changed: Modified | 40 | takes no `changed` remove it: a sync endpoint is read whole
        sync/CRM/Accounts | sync/CRM/Accounts, filter: Blocked | 40 | takes no `filter` remove it: a sync endpoint is read whole
        sync/CRM/Accounts | sync/CRM/Accounts, key: Code | 40 | names these records by `ID` remove `key`
        sync/CRM/Accounts | sync/CRM/Contacts | 40 | wants the `fields` named list them
        sync/CRM/Accounts | CRM/Accounts, fields: ["*"] | 40 | wants the `fields` named list them
        entity: customers | entity: customers, filter: "lines/any(l: l/n gt 0)" | 42 | gives every row keep such records back with `skip`
        entity: orders | entity: order | 46 | has no entity `order` did you mean `orders`?
        entity: orders | entity: orders, expand: items | 46 | takes no `expand` remove it
        "#,
        errors,
    );
    let quoted = config_with("entity: customers", "entity: customers, filter: \"city eq 'a/any(b'\"");
    assert_eq!(quoted.routes["customers"].source.filter.as_deref(), Some("city eq 'a/any(b'"));
}

#[test]
fn a_wrong_target_gets_one_error_with_its_line_and_mend() {
    assert_changes(
        SOUND,
        r#"
        items, on_delete: delete | items | 38 | needs `on_delete` add `on_delete:` with `delete`, `keep`
        entity: items | entity: items, create: POST /items | 38 | takes no `create` use either `entity`, or requests
        entity: items | entity: items, update: PATCH /items | 38 | can only be `never` or `always` remove it
        entity: items | entity: items, batch: {size: 101} | 38 | at most 100 records in a batch write `size: 100`
        entity: items | entity: items, batch: 20 | 38 | write it as in `batch: {size: 20}`
        bc, entity: items | plain, match: number, entity: items | 38 | a rest target takes no `entity` write requests
        entity: CRM/Accounts | entity: bulk/CRM/Accounts | 44 | can only be read write to the ordinary endpoint
        entity: CRM/Accounts | entity: sync/CRM/Accounts | 44 | can only be read write to the ordinary endpoint
        entity: CRM/Accounts | entity: CRM/Accounts, batch: {size: 2} | 44 | takes no `batch` remove it: it has no `$batch`
        sap, entity: Orders | shop, entity: orders | 48 | `orders` can only be read use it as a route's source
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
        {number: | {displayName: | 38 | there is no `match`
        "#,
        warnings,
    );
}

#[test]
fn a_secret_that_is_written_out_is_warned_of_and_never_shown() {
    for name in ["SAP", "SAP_HOOK", "EXACT", "EXACT_HOOK", "BC", "CONSUMER", "ACCESS", "TOKEN"] {
        let written = |text: &str| SOUND.replacen(&format!("\"${{secrets.{name}}}\""), text, 1);
        let warned = warnings(&written("hunter2"));
        assert!(matches!(&warned[..], [only] if only.mend.contains("erpsync secret set")), "{name}: {warned:?}");
        let refused = ["\"hunter2${\"", "[hunter2]", "\"hunter2"].map(|wrong| errors(&written(wrong)));
        assert!(refused.iter().all(|problems| !problems.is_empty()), "{name}: {refused:?}");
        let shown = format!("{warned:?} {refused:?}");
        assert!(!shown.contains("hunter2"), "{name}: {shown}");
    }
}

#[test]
fn enum_name_decodes_only_whole_escapes() {
    let template = Template::parse("${enum_name(member)}").unwrap();
    for (member, name) in [
        (r#""Non_x002D_Inventory""#, r#""Non-Inventory""#),
        (r#""_x0020_""#, r#"" ""#),
        (r#""Size_x0020_xl""#, r#""Size xl""#),
        (r#""a_x0020__x00e9_b""#, r#""a éb""#),
        (r#""_x005F_x0020_""#, r#""_x0020_""#),
        (r#""tax_xml_x12_x0020""#, r#""tax_xml_x12_x0020""#),
        (r#""_xD800__x+020__xäää_""#, r#""_xD800__x+020__xäää_""#),
        ("null", "null"),
    ] {
        let row = json(&format!(r#"{{"member": {member}}}"#));
        assert_eq!(template.value(&Scope::new().with_row(&row)).unwrap(), json(name), "{member}");
    }
}
