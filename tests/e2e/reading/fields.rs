//! Fields that appear, vanish or change type, and fields that a route reads but no row has.

use erpsync_sandbox::{Entity, Fault, Request, TimestampStyle, Type};
use serde_json::{Value, json};

use crate::interruptions::die_after_page_one;
use crate::support::{Ended, ODATA, Project, REST, Scene, Serving, Setup, assert_has, code, create_token, item, items};

const KEPT: Setup<'static> = Setup { target: "", ..REST };
const NONE: [&str; 0] = [];

/// The first partition's, each as `field change from to`.
#[track_caller]
fn changes(run: Ended) -> Vec<String> {
    let report = run.exits(0).json();
    let line =
        |change: &Value| ["field", "change", "from", "to"].map(|it| change[it].as_str().unwrap_or("-")).join(" ");
    report["partitions"][0]["schema_changes"].as_array().expect("a list").iter().map(line).collect()
}

#[track_caller]
fn warnings(run: Ended) -> Vec<String> {
    serde_json::from_value(run.exits(0).json()["partitions"][0]["warnings"].take()).expect("a list of texts")
}

fn with(number: usize, fields: Value) -> Value {
    let mut row = item(number);
    fields.as_object().expect("fields").iter().for_each(|(name, value)| row[name] = value.clone());
    row
}

fn is_metadata(request: &Request) -> bool {
    request.path.ends_with("$metadata")
}

/// Replaces the table, as a new release of the ERP would.
fn release(scene: &Scene, entity: Entity, fields: Value) {
    scene.erp.table("nl", entity).put(with(0, fields));
}

fn priced(price: Type) -> Entity {
    items(TimestampStyle::Zoned).field("Price", price)
}

#[test]
fn rows_without_metadata_show_each_change_once() {
    let scene = Scene::new(KEPT);
    (0..3).for_each(|number| scene.items.put(with(number, json!({"Price": 5, "Old": true}))));
    assert_eq!(changes(scene.run(&[])), NONE);

    scene.items.put(with(0, json!({"Price": "5.00", "Tags": ["new"]})));
    let run = scene.run(&[]);
    assert_has(&run.json(), json!({"state": "succeeded"}));
    assert_has(&run.json()["totals"], json!({"schema_changes": 2}));
    assert_eq!(changes(run), ["Price retyped number text or number", "Tags appeared - list"]);
    assert_eq!(changes(scene.run_full()), NONE);

    (1..3).for_each(|number| scene.items.put(with(number, json!({"Price": "5.00"}))));
    assert_eq!(changes(scene.run(&[])), NONE, "only a complete read shows that a field is gone");
    assert_eq!(changes(scene.run_full()), ["Old vanished boolean -"]);
    assert_eq!(changes(scene.run_full()), NONE);
}

#[test]
fn nulls_spellings_and_optional_fields_are_no_changes() {
    let scene = Scene::new(Setup { source: &format!("{}, ignore: [Served]", REST.source), ..KEPT });
    scene.sync();
    scene.items.put(with(0, json!({"Price": 5, "Note": null, "Extra": [], "Size": 1})));
    scene.items.put(with(1, json!({"Rare": "x"})));
    assert_eq!(changes(scene.run(&[])), NONE, "the first rows only show what there is");
    let fields = json!({"Price": 5.25, "Note": "n", "Extra": {"a": 1}, "Size": null, "Served": 1, "@odata.etag": "e"});
    scene.items.put(with(0, fields));
    assert_eq!(changes(scene.run_full()), NONE);

    scene.items.edit(code(0), json!({"Size": "XL"}));
    assert_eq!(changes(scene.run(&[])), ["Size retyped number text"], "a time of nulls does not hide a change");
}

#[test]
fn a_field_of_rows_whose_deletes_are_held_has_not_vanished() {
    let scene = Scene::with_items(KEPT, 30);
    scene.items.put(with(0, json!({"Rare": 1})));
    scene.sync();
    (0..12).for_each(|number| scene.items.delete(code(number)));
    assert_has(&scene.run_full().exits(3).json()["totals"], json!({"held_deletes": 12, "schema_changes": 0}));
    assert_eq!(changes(scene.run(&["--allow-deletes"])), ["Rare vanished number -"]);
}

#[test]
fn a_killed_read_remembers_the_fields_of_its_earlier_pages() {
    let scene = Scene::with_items(KEPT, 12);
    scene.items.put_at(with(0, json!({"Rare": 1})), "2031-01-01T00:00:00Z");
    scene.cap_pages(4);
    scene.sync();
    scene.items.edit_keeping_timestamp(code(1), json!({"New": "x"}));
    die_after_page_one(&scene, &["run", "items", "--type", "full"], || {});
    assert_eq!(changes(scene.run_full()), ["New appeared - text"]);
}

#[test]
fn ever_new_names_are_followed_only_up_to_a_limit() {
    let scene = Scene::synced(KEPT, 1);
    let many = |from: usize| Value::from_iter((from..from + 1500).map(|number| (format!("f{number}"), 1)));
    scene.items.put(with(1, many(0)));
    assert_eq!(changes(scene.run(&[]).tells(&["1500 fields have changed, of which 50 are listed"])).len(), 50);
    scene.items.put(with(2, many(1500)));
    scene.run(&[]).exits(0).tells(&["more than 2000 fields"]);
    scene.items.put(with(3, many(3000)));
    assert_has(&scene.sync(), json!({"inserted": 1, "schema_changes": [], "warnings": []}));
    assert_has(&scene.run_full().exits(0).json()["partitions"][0], json!({"schema_changes": [], "warnings": []}));
}

#[test]
fn metadata_names_the_types_and_shows_what_values_do_not() {
    for service in ["odata/v4", "odata/v2"] {
        let scene = Scene::of(priced(Type::Int64), Setup { service, target: "", ..ODATA });
        scene.items.put(with(0, json!({"Price": 5})));
        assert_eq!(changes(scene.run(&[])), NONE);

        release(&scene, priced(Type::Decimal), json!({"Price": 5}));
        assert_eq!(changes(scene.run_full()), ["Price retyped integer decimal"], "{service}");

        release(&scene, priced(Type::Decimal).field("Batch", Type::Guid), json!({"Price": 5, "Batch": null}));
        assert_eq!(changes(scene.run(&[])), ["Batch appeared - UUID"], "{service}");

        release(&scene, priced(Type::Decimal).field("Batch", Type::Guid), json!({"Batch": null}));
        assert_eq!(changes(scene.run_full()), NONE, "a service may leave out nulls");

        release(&scene, priced(Type::Decimal), json!({"Price": 6}));
        let run = scene.run(&[]);
        assert_has(&run.json()["partitions"][0], json!({"actual": "incremental"}));
        assert_eq!(changes(run), ["Batch vanished UUID -"], "{service}");
        assert_eq!(changes(scene.run_full()), NONE);
    }
}

#[test]
fn a_process_that_lives_on_fetches_the_metadata_again_only_when_rows_outrun_it() {
    let scene = Scene::of(priced(Type::Decimal), Setup { target: "", ..ODATA });
    scene.items.put(with(0, json!({"Price": 5})));
    let (serving, token) = (Serving::start(&scene), create_token(&scene, "full", "full"));
    let remote = Project::with_token(&token);
    let run = || {
        let changes = changes(remote.call(&["run", "items", "--json", "--url", serving.url()]));
        (changes, scene.erp.take_log().iter().filter(|line| is_metadata(&line.request)).count())
    };
    assert_eq!(run(), (vec![], 1));
    scene.items.edit(code(0), json!({"Price": 6}));
    assert_eq!(run(), (vec![], 0));
    release(&scene, priced(Type::Decimal).field("Due", Type::Date), json!({"Price": 6, "Due": "2031-05-06"}));
    assert_eq!(run(), (vec!["Due appeared - date".to_owned()], 1));
    assert_eq!(run(), (vec![], 0));
}

#[test]
fn broken_metadata_is_a_warning_and_is_tried_again() {
    let scene = Scene::of(priced(Type::Int64), Setup { target: "", ..ODATA });
    scene.items.put(with(0, json!({"Price": 5})));
    scene.erp.when(is_metadata).then(Fault::ShortBody);
    scene.run(&[]).exits(0).tells(&["the fields' types could not be read", "no whole EDMX document"]);
    assert_eq!(scene.rows("items").len(), 1);

    scene.erp.clear_faults();
    assert_has(&scene.sync(), json!({"version": 1, "schema_changes": [], "warnings": []}));
    scene.erp.odata(|options| options.metadata = false);
    assert_eq!(changes(scene.run_full().tells(&["no longer describes these rows"])), NONE);
    scene.erp.odata(|options| options.metadata = true);
    release(&scene, priced(Type::Decimal), json!({"Price": 5}));
    assert_eq!(changes(scene.run(&[])), ["Price retyped integer decimal"]);
}

#[test]
fn text_tells_of_all_partitions_in_one_line() {
    let scene = Scene::new(Setup { partitions: "be, nl", map: "name: '${Nmae}'", ..REST });
    let tables = [scene.items.clone(), scene.erp.table("be", items(TimestampStyle::Zoned))];
    tables.iter().zip(0..).for_each(|(table, number)| table.put(item(number)));
    scene.run(&[]).exits(3);
    tables.iter().zip(0..).for_each(|(table, number)| table.put(with(number, json!({"Name": 7, "a\u{1b}[2J": null}))));
    let run = scene.call(&["run", "items"]).exits(3).prints(&[
        "Schema change in route items: field `Name` changed from text to number, in be, nl.",
        "Schema change in route items: field `a [2J` appeared, in be, nl.",
    ]);
    let warning = "warning: route `items`, 2 partitions (be, nl): `map` reads the field `Nmae`, which no row has; \
                   did you mean `Name`?\n";
    assert!(run.stderr.contains(warning) && run.stderr.matches("Nmae").count() == 1, "{run}");
}

#[test]
fn a_field_that_no_row_has_is_a_warning_until_it_is_fixed() {
    let map = "name: '${name}', note: '${Note}', rare: '${row[\"Rare\"]}', stock: '${OnHnad ?? 0}', \
               gift: '${Gift ?? false}', street: '${Line1}', more: '${Line2 ?? \"\"}', at: '${partition}${key}', \
               lines: {$each: '${Lines}', $as: line, $map: '${line.Sku}${Colour}'}";
    let scene = Scene::new(Setup { map, source: &format!("{}, label: Titel", REST.source), ..REST });
    let config = std::fs::read_to_string(scene.path("erpsync.yaml")).expect("the configuration");
    scene.activate(&format!("{config}    skip: ${{row.Blokked == true}}\n"));
    assert_eq!(warnings(scene.run(&[])), NONE, "without rows, nothing is known");

    let fields = json!({"Note": null, "OnHand": 1, "Line1": "", "Lines": [], "Title": "", "Blocked": false});
    scene.items.put(with(0, fields));
    scene.items.put(with(1, json!({"Rare": 1, "Lines": []})));
    let expected = [
        "`skip` reads the field `Blokked`, which no row has; did you mean `Blocked`?",
        "`map` reads the field `Colour`, which no row has; check its spelling, or put `?? null` after it if it may be missing",
        "`map` reads the field `OnHnad`, which no row has; did you mean `OnHand`?",
        "`source.label` reads the field `Titel`, which no row has; did you mean `Title`?",
        "`map` reads the field `name`, which no row has; did you mean `Name`?",
    ];
    for call in ["run", "remap"] {
        let report = scene.call(&[call, "items", "--json"]).exits(3).json();
        assert_eq!(report["partitions"][0]["warnings"], json!(expected));
    }

    scene.draft(scene.config(Setup { map: "name: '${Name}', stock: '${OnHend}'", ..REST }));
    let note = "`map` reads the field `OnHend`, which no row has; did you mean `OnHand`?";
    assert_eq!(scene.json(&["plan"])["routes"][0]["notes"], json!([note]));
    scene.activate(&scene.config(Setup { map: "name: '${Name}'", ..REST }));
    assert_eq!(warnings(scene.run(&[])), NONE);
}

#[test]
fn a_declared_field_is_no_typo_unless_it_is_not_selected() {
    let setup = Setup { map: "price: '${Price}'", ..ODATA };
    let scene = Scene::of(priced(Type::Decimal), setup);
    scene.stock(1);
    assert_eq!(warnings(scene.run(&[])), NONE);
    scene.activate(&scene.config(Setup { source: "entity: Items, fields: [Code], label: '${Name} ${Code}'", ..setup }));
    assert_eq!(
        warnings(scene.run(&[])),
        ["`map` reads the field `Price`, which no row has; add it to `source.fields`"]
    );
}

#[test]
fn pushed_records_show_new_fields_but_never_lose_one() {
    let project = Project::with("version: 1\nroutes:\n  orders: {source: {push: true, key: id}}\n");
    let push = |record: &str| {
        project.call_with_input(&["push", "orders"], record).exits(0);
        changes(project.call(&["run", "orders", "--type", "full", "--json"]))
    };
    assert_eq!(push(r#"{"id": 1, "total": 5}"#), NONE);
    assert_eq!(push(r#"{"id": 1, "note": "n"}"#), ["note appeared - text"]);
}
