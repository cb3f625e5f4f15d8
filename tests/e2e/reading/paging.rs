//! Reads of many pages, from sources that page badly or change meanwhile.

use erpsync_sandbox::{Auth, Continuation, Erp, Fault, LinkForm, LinkMember, RestPaging};
use serde_json::{Value, json};

use crate::support::{ODATA, REST, Scene, Setup, assert_has, code, is_page};

const REST_PAGINGS: [(RestPaging, &str); 6] = [
    (RestPaging::Offset, "type: offset, param: offset"),
    (RestPaging::Page, "type: page, param: page, start: 1"),
    (RestPaging::AfterKey, "type: key, param: after"),
    (RestPaging::Cursor, "type: cursor, param: cursor, path: next_cursor"),
    (RestPaging::NextLink, "type: next_link"),
    (RestPaging::LinkHeader, "type: next_link"),
];

fn rest_scene(served: RestPaging, paging: &str) -> Scene {
    let source = format!("list: 'GET /Items?since=${{since}}', rows: data, paging: {{{paging}}}");
    let scene = Scene::new(Setup { source: &source, target: "", ..REST });
    scene.erp.rest(|options| options.paging = served);
    scene
}

fn codes(rows: &[Value]) -> Vec<&Value> {
    rows.iter().map(|row| &row["Code"]).collect()
}

#[test]
fn rows_shift_under_offsets() {
    let odata = Scene::new(Setup { target: "", ..ODATA });
    odata.erp.odata(|options| options.continuation = Continuation::Skip);
    let rest = REST_PAGINGS[..2].iter().map(|(served, paging)| rest_scene(*served, paging));
    for scene in rest.chain([odata]) {
        scene.stock(12);
        scene.cap_pages(4);
        // Once in a first load, where a row can be lost, and once in a later one, where it can be deleted.
        for gone in [code(0), code(1)] {
            let (items, key) = (scene.items.clone(), gone.clone());
            scene.erp.when(is_page).once().then(Fault::after(move |_| items.delete(key.as_str())));
            scene.run_full().exits(0);
            let mut rows = scene.rows("items");
            rows.retain(|row| row["Code"] != gone);
            assert_eq!(rows, scene.items.rows());
        }
    }
}

#[test]
fn rows_shift_under_offsets_when_an_edit_moves_one_to_the_end() {
    let source = "list: 'GET /Items?order=stamp&since=${since}', rows: data, paging: {type: offset, param: offset}";
    let scene = Scene::with_items(Setup { source, ..REST }, 12);
    scene.cap_pages(4);
    let items = scene.items.clone();
    scene.erp.when(is_page).once().then(Fault::after(move |_| items.edit(code(0), json!({"Name": "Moved"}))));
    scene.sync_in_step();
}

#[test]
fn next_links() {
    let dialects =
        [("odata/v4", LinkMember::Annotation), ("odata/v4", LinkMember::Bare), ("odata/v2", LinkMember::Bare)];
    for (service, member) in dialects {
        for form in [LinkForm::Absolute, LinkForm::RootRelative, LinkForm::Relative] {
            let scene = Scene::with_items(Setup { service, target: "", ..ODATA }, 7);
            scene.cap_pages(3);
            scene.erp.odata(|options| (options.link_member, options.link_form) = (member, form));
            scene.sync();

            let case = format!("{service}, {member:?}, {form:?}");
            assert_eq!(codes(&scene.rows("items")), codes(&scene.items.rows()), "{case}");
            let followed = scene.erp.log().iter().filter(|line| line.request.param("$skiptoken").is_some()).count();
            assert_eq!(followed, 2, "{case}");
        }
    }
}

#[test]
fn next_links_take_credentials_to_no_other_host() {
    let scene = Scene::new(Setup { erp: "auth: {type: bearer, token: '${secrets.ERP}'}", ..ODATA });
    scene.set_secret("ERP", "erp-token");
    scene.erp.set_auth(Auth::bearer("erp-token"));
    scene.stock(7);
    scene.cap_pages(3);
    let other = Erp::start().unwrap();
    scene.erp.when(is_page).times(2).then(Fault::LinkToOrigin(other.url().to_owned()));

    scene.sync_in_step();
    assert_eq!(other.log().len(), 0);
}

#[test]
fn page_past_the_end() {
    for (served, paging) in REST_PAGINGS {
        let scene = rest_scene(served, paging);
        scene.stock(8);
        scene.cap_pages(3);
        scene.erp.rest(|options| options.repeat_last_page = true);
        if matches!(served, RestPaging::Offset | RestPaging::Page | RestPaging::AfterKey) {
            scene.sync();
            assert_eq!(scene.rows("items"), scene.items.rows(), "{served:?}");
        } else {
            // The source itself says that more follows, so this is a next link that loops.
            scene.run(&[]).exits(1).tells(&["loops"]);
        }
    }
}

#[test]
fn each_rest_paging_follows_edits_and_deletes() {
    for (served, paging) in REST_PAGINGS {
        let scene = rest_scene(served, paging);
        scene.stock(10);
        scene.cap_pages(3);
        assert_has(&scene.sync(), json!({"inserted": 10}));

        scene.items.edit(code(8), json!({"Name": "Edited"}));
        assert_has(&scene.sync(), json!({"actual": "incremental", "updated": 1}));
        scene.items.delete(code(4));
        assert_has(&scene.run_full().exits(0).json()["totals"], json!({"deleted": 1}));
        assert_eq!(scene.rows("items"), scene.items.rows(), "{served:?}");
    }
}

#[test]
fn an_odata_service_that_caps_pages_silently_is_read_whole() {
    for service in ["odata/v4", "odata/v2"] {
        let scene = Scene::with_items(Setup { service, target: "", ..ODATA }, 10);
        scene.cap_pages(3);
        scene.erp.odata(|options| options.continuation = Continuation::Silent);
        assert_has(&scene.sync(), json!({"inserted": 10}));

        scene.items.edit(code(8), json!({"Name": "Edited"}));
        assert_has(&scene.sync(), json!({"actual": "incremental", "inserted": 0, "updated": 1}));
    }
}
