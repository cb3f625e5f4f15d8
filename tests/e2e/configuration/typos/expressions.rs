//! What is valid as text, but was meant to compute, is refused by `check` with the way to write it.

use serde_json::json;

use crate::support::{ODATA, Project, Scene, Setup, stored};

fn config(value: &str, upsert: &str) -> String {
    format!(
        "version: 1
connections:
  shop: {{type: rest, url: 'https://shop.example.com'}}
routes:
  items:
    source: {{push: true, key: Code}}
    map:
      value: {value}
    target:
      connection: shop
      upsert: {upsert}
"
    )
}

#[track_caller]
fn assert_refused(cases: &[(&str, &str)], cause: &str) {
    let project = Project::empty();
    for (value, help) in cases {
        project.check_file(config(value, "PUT /products/${id}")).exits(2).tells(&["erpsync.yaml:8:", cause, help]);
    }
}

#[test]
fn a_decimal_comma_is_named() {
    let cases = [
        ("${round(Price * 1,21)}", "write `1.21`"),
        ("${round(Price * 0,9)}", "write `0.9`"),
        ("${round(Price / 1,19, 2)}", "write `1.19`"),
        ("${round(Price + 1.000,50)}", "write `1000.50`"),
        ("${Price * 1,21}", "write `1.21`"),
        ("${if Price > 9,95 { 1 }}", "write `9.95`"),
        ("${sum([Price, 4,95])}", "write `4.95`"),
        ("${sum([Price * 1,21])}", "write `1.21`"),
        ("${find(Rates, 'Rate', 0,21)}", "write `0.21`"),
        ("'${{rate: 0,21}}'", "write `0.21`"),
        ("19,90", "write `19.90`"),
        ("{price: 19,90}", "write `19.90`"),
    ];
    assert_refused(&cases, "decimal comma");
}

#[test]
fn a_placeholder_of_another_language_is_refused() {
    let values = [
        "$Name",
        "{{Name}}",
        "'{{Name}}'",
        "'{{ Name }}'",
        "'{{ Name | upper }}'",
        "'SKU-{{Name}}'",
        "{{Name}} {{Code}}",
        "$Name $Code",
        "{Name}",
        "'{Name}'",
        "$(Name)",
        "$ {Name}",
        "'#{Name}'",
    ];
    assert_refused(&values.map(|value| (value, "write `${Name}`")), "computes nothing");

    let project = Project::empty();
    for upsert in [
        "PUT /products/{id}",
        "PUT /products/:id",
        "PUT /products/$id",
        "PUT /products/${id}?company={{partition}}",
        "{request: 'PUT /products/${id}', body: {item: $payload}}",
    ] {
        project.check_file(config("${Name}", upsert)).exits(2).tells(&["erpsync.yaml:11:", "computes nothing"]);
    }
}

#[test]
fn curly_quotes_are_refused() {
    let values = ["“${Name}”", "„${Name}“", "‘${Name}’", "“publish”", "${Name == “Axe”}"];
    assert_refused(&values.map(|value| (value, "type plain quotes")), "“");
}

#[test]
fn a_date_format_of_another_language_is_translated() {
    let cases = [
        ("${format_date(Day, 'dd-MM-yyyy')}", "write `%d-%m-%Y`"),
        ("${format_date(Day, 'dd/mm/yy hh:mm')}", "write `%d/%m/%y %H:%M`"),
        ("${format_date(Day, 'YYYY-MM-DDTHH:mm:ssZ')}", "write `%Y-%m-%dT%H:%M:%SZ`"),
        ("${format_date(Day, '%d.%m.yyyy')}", "write `%d.%m.%Y`"),
        ("${format_date(Day, 'Y-m-d')}", "`%d-%m-%Y"),
        ("${format_date(Day, '%Y-%M-%d')}", "`%m` for the month"),
        ("${format_date(Day, '%Y %!')}", "does not exist"),
    ];
    assert_refused(&cases, "the date format");
}

#[test]
fn a_mistyped_secret_is_refused_and_not_quoted() {
    let project = Project::empty();
    let auth = ".com', auth: {type: bearer, token: $hunter2}";
    let ended = project
        .check_file(config("${Name}", "PUT /products/${id}").replace(".com'", auth))
        .exits(2)
        .tells(&["${secrets.NAME}"]);
    assert!(!ended.to_string().contains("hunter2"), "{ended}");
}

#[test]
fn what_is_meant_passes_without_a_warning_and_is_sent() {
    let fields = [
        (r#""${'$Name'}""#, json!("$Name")),
        (r#""${'{{Name}}'}""#, json!("{{Name}}")),
        (r#""${'“'}${Name}${'”'}""#, json!("“Item 0”")),
        ("'“Axe” or “Awl”'", json!("“Axe” or “Awl”")),
        ("'$5, or 5 in $USD'", json!("$5, or 5 in $USD")),
        ("'19,90'", json!("19,90")),
        ("{note: ~}", json!({"note": null})),
        ("'${text(round(10 * 1.21,2))}'", json!("12.10")),
        ("'${text(round(1990 / 100,1))}'", json!("19.9")),
        ("'${text(round(7 * 3, 2))}'", json!("21.00")),
        ("'${slice(Name,0,4)}'", json!("Item")),
        ("'${[1,2,3]}'", json!([1, 2, 3])),
        (r#""${format_date(datetime(2031,5,6), 'Day %-d of %Y-%mT%H:%MZ')}""#, json!("Day 6 of 2031-05T00:00Z")),
    ];
    let map = Vec::from_iter(fields.iter().enumerate().map(|(number, (value, _))| format!("f{number}: {value}")));
    let scene = Scene::new(Setup { map: &map.join(", "), ..ODATA });
    assert_eq!(scene.json(&["check"])["warnings"], json!([]));
    scene.load(1);
    let sent = scene.products.get("A-000").unwrap();
    for (number, (written, value)) in fields.iter().enumerate() {
        assert_eq!(sent[format!("f{number}")], *value, "{written}");
    }
}

#[test]
fn prose_with_a_placeholder_for_the_target_is_only_warned_of() {
    let project = Project::empty();
    project
        .check_file(config("Dear {{customer}}, thank you", "PUT /products/${id}"))
        .exits(0)
        .tells(&["write `${customer}`"]);
}

#[test]
fn a_configuration_that_an_earlier_release_took_goes_on() {
    let scene = Scene::new(Setup { map: "name: TYPED", ..ODATA });
    stored::rewrite(&scene, |item| {
        if let Some(part) = item.value["record"].as_str().filter(|_| item.collection == "config") {
            item.value["record"] = part.replace("TYPED", "$Name").into();
        }
    });
    scene.load(1);
    assert_eq!(scene.products.get("A-000"), Some(json!({"name": "$Name"})));
    scene.call(&["plan"]).exits(0);
}
