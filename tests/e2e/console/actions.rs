//! A form acts only on what its page showed, however old that page is.

use std::time::Duration;

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use super::Visitor;
use crate::delivery_queue::fixing::WITHOUT_FIND;
use crate::support::{ODATA, Project, Scene, Serving, Setup, age_store, assert_has, code, create_token, eventually};

impl Visitor<'_> {
    /// The hidden fields of the page's first form that goes to `action` and holds `text`.
    #[track_caller]
    pub(super) fn form(&self, page: &str, action: &str, text: &str) -> String {
        let page = self.request("GET", page, "").text;
        let mut forms = page.split("<form ").filter_map(|rest| Some(rest.split_once("</form>")?.0));
        let form = forms.find(|form| form.contains(&format!(r#"action="{action}""#)) && form.contains(text));
        let fields = form.expect("the page has such a form").split(r#"type="hidden" name=""#).skip(1);
        let fields = fields.filter_map(|rest| rest.split_once(r#"">"#)).map(|(it, _)| it.replace(r#"" value=""#, "="));
        fields.map(|field| field.replace("&quot;", "\"")).collect::<Vec<_>>().join("&")
    }

    /// Sends a form that starts a run, and gives the run's totals.
    #[track_caller]
    pub(super) fn finish(&self, project: &Project, action: &str, form: &str) -> Value {
        let answer = self.request("POST", action, form);
        assert_eq!(answer.status, 303, "{}", answer.text);
        let mut parameters = answer.header("location").split(['?', '&']);
        let id =
            parameters.find_map(|it| it.strip_prefix("id=").or(it.strip_prefix("run="))).expect("it names the run");
        let has_ended = |run: &Value| run["run"] == id && run["state"] != "running";
        eventually("the run ends", || project.list(&["runs"]).into_iter().find(has_ended))["totals"].take()
    }

    #[track_caller]
    pub(super) fn is_refused(&self, action: &str, form: &str, why: &str) {
        let answer = self.request("POST", action, form);
        assert!(answer.status == 400 && answer.text.contains(why), "{}: {}", answer.status, answer.text);
    }
}

fn with_unknown_outcome() -> Scene {
    let scene = Scene::new(WITHOUT_FIND);
    scene.items.put(json!({"Code": "Zange"}));
    scene.shop.when(|_| true).once().then(Fault::DropAfterApplying);
    scene.run(&[]).exits(3);
    scene
}

#[test]
fn an_approval_covers_only_the_deletes_that_were_held() {
    let scene = Scene::new(ODATA);
    let lose = |numbers: std::ops::Range<usize>| numbers.for_each(|number| scene.items.delete(code(number)));
    scene.load(40);
    lose(0..12);
    scene.run_full().exits(3);
    let serving = Serving::start(&scene);
    let visitor = Visitor::sign_in(&serving, &create_token(&scene, "none", "full"));
    let approval = || visitor.form("", "start", "Approve deletes");

    let of_twelve = approval();
    scene.stock(12);
    lose(12..24);
    assert_has(&visitor.finish(&scene, "start", &of_twelve), json!({"deleted": 0, "held_deletes": 12}));
    visitor.is_refused("start", &of_twelve, "now holds other rows");
    let by_number = "route=items&partition=nl&type=full&approved_deletes=12";
    let proof = of_twelve.split('&').find(|field| field.starts_with("proof=")).expect("the form's proof");
    visitor.is_refused("start", &format!("{by_number}&{proof}"), "has also held 12 other rows");
    lose(24..40);
    assert_has(&visitor.finish(&scene, "start", &approval()), json!({"deleted": 0, "held_deletes": 28}));
    visitor.is_refused("start", &of_twelve, "now holds 28 deletes, not 12");
    assert_eq!(scene.products.len(), 40);

    lose(0..1);
    let of_all = approval();
    assert_has(&visitor.finish(&scene, "start", &of_all), json!({"deleted": 29, "held_deletes": 0}));
    scene.assert_in_step();
    visitor.is_refused("start", &of_all, "now holds 0 deletes");
    let entry = json!({"action": "approved_deletes", "detail": "28, by a full run of items (nl)"});
    assert_has(&scene.json(&["audit"])[0], entry);
}

#[test]
fn a_rollback_or_an_activation_takes_only_the_configuration_that_was_shown() {
    let scene = Scene::new(ODATA);
    let edition = |map| scene.config(Setup { map, ..ODATA });
    scene.activate(&edition("edition: second"));
    scene.activate(&edition("edition: third"));
    let serving = Serving::start(&scene);
    let visitor = Visitor::sign_in(&serving, &create_token(&scene, "full", "read"));

    let rollback = visitor.form("configuration", "rollback", "");
    assert_eq!(visitor.request("POST", "rollback", &rollback).status, 303);
    visitor.is_refused("rollback", &rollback, "no longer the one to go back to");
    assert!(visitor.request("GET", "configuration", "").text.contains("edition: second"));

    let apply = |map| {
        scene.draft(edition(map));
    };
    apply("edition: mine");
    let activation = visitor.form("plan", "activate", "");
    apply("edition: theirs");
    visitor.is_refused("activate", &activation, "no longer the draft");
    visitor.is_refused("activate", "revision=", "is missing");
    assert_eq!(visitor.request("POST", "activate", &visitor.form("plan", "activate", "")).status, 303);
}

#[test]
fn saying_twice_that_the_target_lacks_a_record_creates_it_once() {
    let scene = with_unknown_outcome();
    scene.take_writes();
    age_store(&scene, Duration::from_secs(3600));
    let serving = Serving::start(&scene);
    let visitor = Visitor::sign_in(&serving, &create_token(&scene, "none", "full"));
    let form = visitor.form("record?route=items&partition=nl&key=Zange", "link", "");
    visitor.finish(&scene, "link", &form);
    visitor.is_refused("link", &form, "no longer unknown");
    assert_eq!(scene.take_writes(), ["POST /api/orders"]);

    assert!(visitor.request("GET", "audit", "").text.contains("Zange"));
    let token = create_token(&scene, "full", "none");
    let page = Visitor::sign_in(&serving, &token).request("GET", "audit", "").text;
    let list = serving.get_as(&token, "/api/v1/audit").body;
    for text in [page, list.to_string()] {
        assert!(text.contains("linked") && !text.contains("Zange"), "a key needs execution `read`: {text}");
    }
}

#[test]
fn an_unknown_outcome_at_the_end_of_a_long_queue_needs_a_person() {
    let scene = with_unknown_outcome();
    scene.stock(1001);
    scene.run(&["--type", "full", "--no-deliver"]);
    assert_has(&scene.json(&["status"])[0]["queue"], json!({"parked": 1, "more": true}));
}

#[test]
fn an_odd_field_is_refused_and_changes_nothing() {
    let scene = with_unknown_outcome();
    let serving = Serving::start(&scene);
    let visitor = Visitor::sign_in(&serving, &create_token(&scene, "read", "full"));
    for (action, form, why) in [
        ("mend", r#"do=Retry&entry=["items","nl","Zange"]"#, "retry"),
        ("mend", "do=skip&route=items&entry=", "at least one entry"),
        ("mend", r#"do=skip&entry=["items","nl",""]"#, "1 to 512 bytes"),
        ("switch", "route=items&to=on", "paused"),
    ] {
        visitor.is_refused(action, form, why);
    }
    assert_eq!(visitor.request("POST", "start", "route=items&partition=+").status / 100, 4);
    assert_eq!(scene.json(&["audit"])[0]["action"], "created_token");
    let too_many = r#"plan-part?route=items&revision=1&counts={"create":18446744073709551615}"#;
    for page in ["queue?skipped=many", "queue?skipped=-1", too_many] {
        assert_eq!(visitor.request("GET", page, "").status, 400, "{page}");
    }
}
