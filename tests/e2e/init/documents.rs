//! Saved documents: names, keys, timestamps and the choice of sets.

use serde_json::{Value, json};

use super::{is_untouched, written};
use crate::support::{Project, assert_has};

const AWKWARD: &str = include_str!("awkward.xml");

/// Each set has the key `Id`, and fields written `Name` for a `DateTimeOffset` or else `Name:Type`.
fn document<'a>(sets: impl IntoIterator<Item = (String, &'a str)>) -> String {
    let (mut types, mut container) = (String::new(), String::new());
    for (set, fields) in sets {
        types += &format!(r#"<EntityType Name="{set}"><Key><PropertyRef Name="Id"/></Key>"#);
        for field in fields.split_whitespace().chain(["Id:Int32"]) {
            let (name, kind) = field.split_once(':').unwrap_or((field, "DateTimeOffset"));
            types += &format!(r#"<Property Name="{name}" Type="Edm.{kind}"/>"#);
        }
        types += "</EntityType>";
        container += &format!(r#"<EntitySet Name="{set}" EntityType="M.{set}"/>"#);
    }
    let schema = format!(r#"<Schema Namespace="M">{types}<EntityContainer>{container}</EntityContainer></Schema>"#);
    format!(r#"<Edmx Version="4.0"><DataServices>{schema}</DataServices></Edmx>"#)
}

fn saved(document: impl AsRef<[u8]>) -> Project {
    let project = Project::empty();
    project.write("metadata.xml", document);
    project
}

fn each(list: &Value, field: &str) -> Value {
    list.as_array().expect("a list").iter().map(|item| item[field].clone()).collect()
}

#[test]
fn only_a_field_that_surely_says_when_the_row_changed_becomes_the_timestamp() {
    let timestamps = "ModifiedAt Modified modifiedon LastChangeDateTime last_updated_at LASTMODIFIEDDATE UpdateDate \
        write_date SystemModstamp sys_updated_on DateModified:DateTime Last_Date_Modified:Date LastEditedWhen";
    let never = "CreatedAt CreationDate OrderDate PostingDate DueDate ValidFrom ExchangeDate WriteOffDate LastLogin \
        LastDate DateTime ModifiedBy:String";
    let ambiguous = "PriceChangedAt LastPasswordChange NextUpdateDate ChangeDate StatusModifiedOn Timestamp \
        RowVersion:Int64 ModifiedAt:String LastChangeDateTime:Decimal LastChangeTime:TimeOfDay";
    let name = |field: &'static str| field.split(':').next().unwrap();
    let mut cases = vec![
        ("Items", "Last_Date_Modified:Date lastModifiedDateTime", "lastModifiedDateTime", "over Last_Date_Modified"),
        ("Items", "LastModifiedDate SystemModstamp CreatedDate", "SystemModstamp", "over LastModifiedDate."),
        ("Items", "LocalLastChangedAt LastChangedAt", "LastChangedAt", "over LocalLastChangedAt"),
        ("Items", "ModifiedAt UpdatedAt", "", "Several possible timestamps: ModifiedAt, UpdatedAt."),
        ("PriceUpdates", "UpdateDate", "", "UpdateDate"),
    ];
    cases.extend(timestamps.split_whitespace().map(|field| ("Items", field, name(field), "")));
    cases.extend(never.split_whitespace().map(|field| ("Items", field, "", "No change timestamp")));
    cases.extend(ambiguous.split_whitespace().map(|field| ("Items", field, "", name(field))));

    let project = saved(document(cases.iter().enumerate().map(|(at, case)| (format!("{}{at}", case.0), case.1))));
    let (report, text) = (project.json(&["init", "--from", "metadata.xml"]), written(&project));
    let sources: Vec<&str> = text.split("    source:\n").skip(1).collect();
    assert_eq!(sources.len(), cases.len());
    for (at, (_, fields, stamp, note)) in cases.into_iter().enumerate() {
        let line = |start: &str| sources[at].lines().find_map(|it| it.trim().strip_prefix(start)).unwrap_or_default();
        assert_eq!(line("changed: "), stamp, "{fields}");
        assert!(line("# ").contains(note) && line("# ").is_empty() == note.is_empty(), "{fields}: {}", line("# "));
        assert_eq!(report["routes"][at]["changed"][0].as_str().unwrap_or_default(), stamp);
    }
}

#[test]
fn awkward_names_stay_what_they_are_and_unusable_sets_are_explained() {
    let project = saved(AWKWARD);
    let report = project.json(&["init", "--from", "metadata.xml"]);
    let long = "an-entity-set-whose-name-is-much-longer-than-any-route-may";
    let names = ["sales-orders", "sales-orders-2", "gl-accounts", "auftrage", "entity", "null", "007", "a-b-c"];
    let second = format!("{long}-2");
    assert_eq!(
        each(&report["routes"], "route"),
        json!([&names[..], &[long, &second, "gateway", "restricted"]].concat())
    );
    assert_has(&report["routes"][0], json!({"key": ["No", "null"], "changed": ["ModifiedAt"]}));
    for unfilterable in &report["routes"].as_array().unwrap()[10..] {
        assert_eq!(unfilterable["changed"], json!([]));
        assert!(unfilterable["note"].as_str().unwrap().contains("not filterable"), "{unfilterable}");
    }
    let left_out = ["Costs${secrets.X}", "Two\nlines: x", "Totals", "Places", "Foreign", "Children", "Reports"];
    assert_eq!(each(&report["left_out"], "entity"), json!(left_out));
    assert_eq!(report["to_fill_in"], json!(["url"]));

    let text = written(&project);
    for line in [
        r#"  "null":"#,
        r#"key: ["No", "null"]"#,
        r#"entity: "a: \"b\" #c""#,
        "# `Totals` is left out: it declares no key.",
    ] {
        assert!(text.contains(line), "{line} is not in {text}");
    }
    assert_eq!(project.json(&["check"])["routes"].as_array().unwrap().len(), 12);
    project.call(&["init", "other.yaml", "--from", "metadata.xml", "--entity", "Totals"]).exits(2).tells(&["no key"]);
}

#[test]
fn of_hundreds_of_sets_some_are_listed_and_chosen() {
    let project = saved(document((0..600).map(|number| (format!("Table{number}"), "ModifiedAt"))));
    let init = |rest: &[&str]| project.call(&[&["init", "--from", "metadata.xml"], rest].concat());
    let listed = init(&["--list", "--entity", "*e59*"]).exits(0).stdout;
    assert_eq!(listed.lines().count(), 12);
    assert_eq!(listed.lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>(), ["Table59", "Id", "ModifiedAt"]);
    init(&["--entity", "Tabel7"]).exits(2).tells(&["did you mean `Table7`?"]);
    assert!(!project.path("erpsync.yaml").exists());

    let chosen = init(&["some.yaml", "--entity", "table7,t*5*99", "--entity", "Table7", "--json"]).exits(0).json();
    assert_eq!(each(&chosen["routes"], "entity"), json!(["Table7", "Table599"]));
    init(&[]).exits(0).prints(&["600 routes", "--entity"]);
    project.call(&["check"]).exits(0).prints(&["600 routes"]);
    project.write("metadata.xml", document((0..1001).map(|number| (format!("Table{number}"), ""))));
    init(&["all.yaml"]).exits(2).tells(&["1001 routes", "--entity"]);
}

#[test]
fn a_document_is_read_as_windows_or_a_browser_saves_it() {
    let routes = |project: Project| project.json(&["init", "--from", "metadata.xml", "--list"])["routes"].take();
    let expected = routes(saved(AWKWARD));
    let windows = format!("\u{feff}{}", AWKWARD.replace('\n', "\r\n"));
    assert_eq!(routes(saved(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())), expected);
    let shown = "This XML file does not appear to have any style information associated with it.";
    assert_eq!(routes(saved(format!("{shown}\n{}", AWKWARD.split_once('\n').unwrap().1))), expected);
}

#[test]
fn a_file_that_is_no_metadata_is_named_for_what_it_is() {
    let project = Project::empty();
    project.call(&["init", "--from", "metadata.xml"]).exits(2).tells(&["there is no file"]);
    assert!(is_untouched(&project));
    let files = [
        ("", "empty"),
        ("<!DOCTYPE html><html><body>Sign in</body></html>", "HTML"),
        (&AWKWARD[..900], "cut off"),
        ("<service><workspace/></service>", "root document"),
        (&document([]), "no entity sets"),
    ];
    for (text, told) in files {
        project.write("metadata.xml", text);
        project.call(&["init", "--from", "metadata.xml"]).exits(2).tells(&[told]);
        assert!(!project.path("erpsync.yaml").exists());
    }
}

#[test]
fn a_saved_document_of_a_named_system_gets_its_connection_with_examples_to_replace() {
    let sets = [("companies".to_owned(), ""), ("items".to_owned(), "")];
    let cases = [
        ("SAPB1", "type: sap-b1", ["url", "partitions", "username"]),
        ("Microsoft.NAV", "changed: none", ["url", "tenant", "client_id"]),
    ];
    for (namespace, line, keys) in cases {
        let alias = format!(r#"Namespace="{namespace}" Alias="M""#);
        let project = saved(document(sets.clone()).replace(r#"Namespace="M""#, &alias));
        assert_eq!(project.json(&["init", "--from", "metadata.xml"])["to_fill_in"], json!(keys));
        assert!(written(&project).contains(line), "{}", written(&project));
        project.call(&["check"]).exits(0);
    }
}
