//! What OData v2 services such as S/4HANA put in their rows: dates at the calendar's ends, and `__deferred` links.

use std::path::Path;

use erpsync_sandbox::{Entity, Erp, Fault, Shop, Type};
use serde_json::{Value, json};

use crate::storage::stored_format::copy;
use crate::support::{ODATA, Project, Scene, Setup, assert_has, files_in, is_page};

const FOR_EVER: &str = "/Date(253402300799000+0000)/";
const BLANK: &str = "/Date(-62135769600000)/";

#[test]
fn records_whose_keys_hold_for_ever_and_the_blank_date_are_read_created_updated_and_deleted() {
    let erp = Erp::start().unwrap();
    let [source, target] = ["nl", "be"].map(|company| {
        let keyed = Entity::new("Usages").key("Partner", Type::String).key("From", Type::DateTime);
        erp.table(company, keyed.key("To", Type::DateTimeOffset).field("Note", Type::String))
    });
    erp.odata(|options| options.page_cap = 1);
    let project = Project::with(&format!(
        "version: 1
connections:
  erp: {{type: odata, url: '{0}/nl/odata/v2'}}
  books: {{type: odata, url: '{0}/be/odata/v2'}}
routes:
  usages:
    source: {{connection: erp, entity: Usages, key: [Partner, From, To], paging: {{size: 1}}}}
    map:
      Partner: ${{Partner}}
      From: ${{From}}
      To: ${{datetime(To)}}
      Note: ${{Note}} ${{format_date(From, '%F')}} ${{format_date(To, '%F %T%:z', 'Europe/Berlin')}}
    target: {{connection: books, entity: Usages, match: [Partner, From, To], on_delete: delete}}",
        erp.url()
    ));
    let run = || project.call(&["run", "usages", "--type", "full"]).exits(0);
    let put = |partner, note| source.put(json!({"Partner": partner, "From": BLANK, "To": FOR_EVER, "Note": note}));
    put("A", "first");
    put("B", "first");
    run();
    assert_eq!(target.rows().len(), 2);

    source.clear();
    put("B", "second");
    run();
    let [row] = &target.rows()[..] else { panic!("one record is left") };
    assert_has(row, json!({"Partner": "B", "To": FOR_EVER, "Note": "second 0001-01-01 9999-12-31 23:59:59+01:00"}));
    let log = erp.log();
    assert!(log.iter().all(|exchange| exchange.status < Some(400)), "{log:#?}");
    let key = "(Partner='B',From=datetime'0001-01-01T00:00:00',To=datetimeoffset'9999-12-31T23:59:59Z')";
    assert!(log.iter().any(|exchange| exchange.request.method == "MERGE" && exchange.request.path.ends_with(key)));
}

/// A row with links to `host`, and what is left of it without them.
fn linked(number: usize, name: &str, host: &str) -> (Value, Value) {
    let link = |to: &str| json!({"__deferred": {"uri": format!("http://{host}/Items('{number}')/{to}")}});
    let code = number.to_string();
    let row =
        json!({"to_Texts": link("to_Texts"), "Code": code, "Name": name, "Unit": {"to_Iso": link("Iso"), "Id": 1}});
    (row, json!({"Code": code, "Name": name, "Unit": {"Id": 1}}))
}

#[test]
fn deferred_links_are_neither_stored_nor_sent_nor_a_change() {
    let scene = Scene::new(Setup { service: "odata/v2", ..ODATA });
    let put = |host| scene.items.put_at(linked(1, "Anvil", host).0, "2031-01-02T08:09:10Z");
    put("node-1");
    scene.sync();
    let mut expected = linked(1, "Anvil", "").1;
    expected["ModifiedAt"] = scene.rows("items")[0]["ModifiedAt"].clone();
    assert_eq!((scene.rows("items"), scene.products.get("1")), (vec![expected.clone()], Some(expected)));

    put("node-2");
    assert_has(&scene.run_full().exits(0).json()["partitions"][0], json!({"updated": 0, "version": 1}));
}

/// The folder was written by the last release that stored links. It has delivered 40 such rows, without a `map`.
#[test]
fn rows_that_were_stored_with_their_links_are_not_sent_again() {
    let (erp, shop, mut project) = (Erp::start().unwrap(), Shop::start().unwrap(), Project::empty());
    for (name, url) in [("ERPSYNC_SECRET_ERP_PORT", erp.url()), ("ERPSYNC_SECRET_SHOP_PORT", shop.url())] {
        project.set_variable(name, url.rsplit_once(':').unwrap().1);
    }
    let written = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/data/format-1-with-links");
    copy(&written, &project.path(".erpsync"), files_in(&written));
    let products = shop.with_client_ids("products");
    let run_with = |name: &str| {
        let rows: Vec<_> = (0..40).map(|number| linked(number, name, "node-1").0).collect();
        erp.clear_faults();
        erp.when(is_page).then(Fault::reply(200, &[], &json!({"d": {"results": rows}}).to_string()));
        project.json(&["run", "items", "--type", "full"])["partitions"][0].take()
    };
    assert_has(&run_with("Anvil"), json!({"version": 1, "updated": 0, "schema_changes": []}));
    assert_eq!(shop.log().len(), 0);

    assert_has(&run_with("Axe"), json!({"version": 2, "updated": 40, "schema_changes": []}));
    assert_eq!((products.len(), products.get("7")), (40, Some(linked(7, "Axe", "").1)));
}
