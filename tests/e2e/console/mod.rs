//! The console's sessions and guards, over plain HTTP. `tests/console` drives its pages in a browser.

mod actions;
mod verification;

use reqwest::header::HeaderMap;
use serde_json::json;

use crate::support::{ODATA, Scene, Serving, Setup, code, create_token, eventually};

/// The method, the address, and the least levels for configuration and execution.
const PAGES: [(&str, &str, &str, &str); 29] = [
    ("GET", "runs", "none", "read"),
    ("GET", "run?id=1", "none", "read"),
    ("GET", "partitions", "none", "read"),
    ("GET", "partition?route=items&partition=nl", "none", "read"),
    ("GET", "rows?route=items&partition=nl", "none", "read"),
    ("GET", "diff?route=items&partition=nl&from=1&to=1", "none", "read"),
    ("GET", "queue", "none", "read"),
    ("GET", "pass", "none", "read"),
    ("GET", "records?text=a-0", "none", "read"),
    ("GET", "record?route=items&partition=nl&key=A-000", "none", "read"),
    ("GET", "verification?route=items", "none", "read"),
    ("POST", "verify", "none", "full"),
    ("POST", "switch", "none", "full"),
    ("POST", "start", "none", "full"),
    ("POST", "cancel", "none", "full"),
    ("POST", "assume-live", "none", "full"),
    ("POST", "synchronize", "none", "full"),
    ("POST", "mend", "none", "full"),
    ("POST", "link", "none", "full"),
    ("GET", "configuration", "read", "none"),
    ("GET", "plan", "read", "read"),
    ("GET", "plan-part?route=items&revision=1", "read", "read"),
    ("POST", "configuration", "full", "none"),
    ("POST", "activate", "full", "none"),
    ("POST", "rollback", "full", "none"),
    ("POST", "connect", "full", "none"),
    ("GET", "connect", "full", "none"),
    ("GET", "tokens", "full", "none"),
    ("POST", "tokens", "full", "none"),
];

struct Page {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl Page {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().expect("a header is text"))
    }

    fn leads_to_sign_in(&self) -> bool {
        self.status == 303 && self.header("location").starts_with("sign-in")
    }
}

fn fetch(serving: &Serving, method: &str, page: &str, headers: &[(&str, &str)], form: &str) -> Page {
    let (status, headers, text) = serving.send(method, &format!("/{page}"), headers, form);
    Page { status, headers, text }
}

struct Visitor<'a> {
    serving: &'a Serving,
    cookie: String,
    proof: String,
}

impl<'a> Visitor<'a> {
    fn sign_in(serving: &'a Serving, token: &str) -> Self {
        let answer = fetch(serving, "POST", "sign-in", &[], &format!("token={token}"));
        let cookie = answer.header("set-cookie").split_once(';').expect("a cookie with attributes").0.to_owned();
        let mut visitor = Self { serving, cookie, proof: String::new() };
        let first = visitor.request("GET", "audit", "").text;
        visitor.proof = first.split_once(r#"name="proof" value=""#).expect("a form with a proof").1[..64].to_owned();
        visitor
    }

    fn request(&self, method: &str, page: &str, form: &str) -> Page {
        let form = if method == "POST" { format!("proof={}&{form}", self.proof) } else { String::new() };
        fetch(self.serving, method, page, &[("cookie", &self.cookie)], &form)
    }
}

#[test]
fn each_page_needs_a_session_and_its_permission() {
    let scene = Scene::synced(ODATA, 2);
    let serving = Serving::start(&scene);
    let listed = include_str!("../../../shared/api/src/console/mod.rs").split("(\"/").skip(1);
    for name in listed.filter_map(|rest| rest.split('"').next()).filter(|name| !name.contains('.')) {
        let is_tried = PAGES.iter().any(|(_, page, ..)| page.split('?').next() == Some(name));
        assert!(is_tried || ["", "sign-in", "sign-out", "audit", "connections"].contains(&name), "{name}");
    }
    for (method, page, ..) in PAGES {
        assert!(fetch(&serving, method, page, &[], "").leads_to_sign_in(), "{method} {page}");
    }
    let rank = |level| ["none", "read", "full"].iter().position(|own| *own == level);
    let levels =
        [("none", "none"), ("read", "none"), ("full", "none"), ("none", "read"), ("read", "read"), ("read", "full")];
    for (configuration, execution) in levels {
        let visitor = Visitor::sign_in(&serving, &create_token(&scene, configuration, execution));
        for (method, page, for_configuration, for_execution) in PAGES {
            let Page { status, text, .. } = visitor.request(method, page, "");
            let may = rank(configuration) >= rank(for_configuration) && rank(execution) >= rank(for_execution);
            let case = format!("{configuration}/{execution}: {method} {page}: {status}");
            assert!(
                if may { status != 403 && status < 500 } else { status == 403 && text.contains("permission") },
                "{case}"
            );
        }
        for page in ["audit", "connections"] {
            let expected = if (configuration, execution) == ("none", "none") { 403 } else { 200 };
            assert_eq!(visitor.request("GET", page, "").status, expected, "{configuration}/{execution}: {page}");
        }
        assert_eq!(visitor.request("GET", "", "").text.contains("items"), execution != "none");
    }
}

#[test]
fn a_form_from_elsewhere_changes_nothing() {
    let scene = Scene::new(ODATA);
    let (serving, token) = (Serving::start(&scene), create_token(&scene, "full", "full"));
    let (visitor, other) = (Visitor::sign_in(&serving, &token), Visitor::sign_in(&serving, &token));
    let switch = |proof: &str, header: (&str, &str)| {
        let form = format!("route=items&to=active&proof={proof}");
        fetch(&serving, "POST", "switch", &[("cookie", &visitor.cookie), header], &form).status
    };
    let own = ("origin", serving.url());
    assert_eq!([switch("", own), switch(&other.proof, own)], [403; 2]);
    for foreign in [("origin", "http://shop.example"), ("origin", "null"), ("sec-fetch-site", "same-site")] {
        assert_eq!(switch(&visitor.proof, foreign), 403);
        assert_eq!(fetch(&serving, "POST", "sign-in", &[foreign], &format!("token={token}")).status, 403);
    }
    assert_eq!(fetch(&serving, "POST", "api/v1/routes/items/resume", &[("cookie", &visitor.cookie)], "").status, 401);
    assert_eq!(scene.json(&["audit"])[0]["action"], "created_token");

    assert_eq!(switch(&visitor.proof, own), 303);
    let latest = &scene.json(&["audit"])[0];
    assert_eq!([&latest["actor"], &latest["action"], &latest["detail"]], ["full-full", "resumed", "items"]);
}

#[test]
fn the_cookie_hides_the_token_and_sign_in_leads_only_to_our_pages() {
    let scene = Scene::new(ODATA);
    let (serving, token) = (Serving::start(&scene), create_token(&scene, "full", "full"));
    let sign_in =
        |headers, then: &str| fetch(&serving, "POST", "sign-in", headers, &format!("token=+{token}%0A&then={then}"));
    let answer = sign_in(&[("x-forwarded-proto", "https")], "queue%3Froute%3Ditems");
    let cookie = answer.header("set-cookie");
    assert!(cookie.ends_with("HttpOnly; SameSite=Lax; Secure") && !cookie.contains(&token[8..]), "{cookie}");
    assert!(!cookie.contains("Path"), "it would leave a proxy's prefix: {cookie}");
    assert_eq!(answer.header("location"), "queue?route=items");
    assert!(answer.header("content-security-policy").starts_with("default-src 'none'"));
    for elsewhere in ["//shop.example", "https://shop.example", "%5C%5Cshop.example", "javascript:x", "runs?%0D%0Aa:b"]
    {
        assert_eq!(sign_in(&[], elsewhere).header("location"), "./");
    }
    let refused = fetch(&serving, "POST", "sign-in", &[], "token=erpsync_wrong");
    assert!(
        refused.status == 401 && refused.header("set-cookie").is_empty() && !refused.text.contains("erpsync_wrong")
    );
}

#[test]
fn a_session_ends_with_sign_out_and_with_its_token() {
    let scene = Scene::new(ODATA);
    let (serving, token) = (Serving::start(&scene), create_token(&scene, "full", "full"));
    let (leaving, staying) = (Visitor::sign_in(&serving, &token), Visitor::sign_in(&serving, &token));
    leaving.request("POST", "sign-out", "");
    assert!(leaving.request("GET", "", "").leads_to_sign_in() && staying.request("GET", "", "").status == 200);
    scene.call(&["token", "revoke", "full-full"]).exits(0);
    create_token(&scene, "full", "full");
    assert!(staying.request("GET", "", "").leads_to_sign_in());

    for wrong in ["soon", "2001-02-03", "0s"] {
        scene
            .call(&["token", "create", "brief", "--execution", "read", "--expires", wrong])
            .exits(2)
            .tells(&["expires"]);
    }
    let create = |name, expires| scene.json(&["token", "create", name, "--execution", "read", "--expires", expires]);
    let (long, brief) = (create("long", "30d"), create("brief", "20s"));
    let [brief, long] = [&brief, &long].map(|created| created["token"].as_str().unwrap());
    let visitor = Visitor::sign_in(&serving, brief);
    eventually("the token expires", || visitor.request("GET", "", "").leads_to_sign_in().then_some(()));
    let call = |token| serving.get_as(token, "/api/v1/runs").status;
    assert_eq!([call(brief), call(long)], [401, 200]);
}

#[test]
fn a_credential_written_in_the_configuration_is_hidden_from_those_who_may_only_read() {
    let scene = Scene::new(ODATA);
    let shop = "auth: {type: bearer, token: written-in-the-open}";
    scene.activate(&scene.config(Setup { shop, ..ODATA }));
    let (serving, token) = (Serving::start(&scene), create_token(&scene, "read", "read"));
    let visitor = Visitor::sign_in(&serving, &token);
    assert!(visitor.request("GET", "configuration", "").text.contains("ModifiedAt"));
    for page in ["configuration", "configuration?revision=2", "connections", "plan", "audit"] {
        assert!(!visitor.request("GET", page, "").text.contains("written-in-the-open"), "{page}");
    }
    let file = serving.get_as(&token, "/api/v1/config/revisions/2");
    assert!(file.status == 200 && !file.body.to_string().contains("written-in-the-open"));
}

#[test]
fn a_line_that_also_refers_to_a_secret_shows_no_credential() {
    let scene = Scene::new(ODATA);
    let more = "connections:
  other:
    type: rest
    url: https://shop.example/api?token=in-the-address&user=${secrets.USER}
    auth:
      type: basic
      username: '${secrets.USER}'
      password: ${secrets.PASSWORD} # was in-a-comment
";
    scene.activate(&scene.config(ODATA).replace("connections:\n", more));
    let serving = Serving::start(&scene);
    let text =
        Visitor::sign_in(&serving, &create_token(&scene, "read", "none")).request("GET", "configuration", "").text;
    assert!(text.contains("secrets.USER") && !text.contains("in-the-address") && !text.contains("in-a-comment"));
}

#[test]
fn a_record_is_found_by_its_key_or_a_part_of_its_label() {
    let scene = Scene::with_items(Setup { source: "entity: Items, label: '${Name}'", ..ODATA }, 12);
    scene.items.edit(code(3), json!({"Name": "Große <b>Zange</b>"}));
    scene.sync();
    let serving = Serving::start(&scene);
    let token = create_token(&scene, "none", "read");
    let bearer = format!("Bearer {token}");
    for (text, keys) in [
        ("A-003", &["A-003"][..]),
        ("+A-003+", &["A-003"]),
        ("ZANGE", &["A-003"]),
        ("item+1", &["A-001", "A-010", "A-011"]),
        ("none", &[]),
    ] {
        let found =
            serving.request("GET", &format!("/api/v1/records?text={text}"), &[("authorization", &bearer)], "").body;
        assert_eq!(
            Vec::from_iter(found["items"].as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap())),
            keys
        );
    }
    let story = Visitor::sign_in(&serving, &token).request("GET", "record?route=items&partition=nl&key=A-003", "").text;
    assert!(story.contains("Große &lt;b&gt;Zange") && !story.contains("<b>Zange"));
}

#[test]
fn a_run_shows_how_the_fields_changed() {
    let scene = Scene::synced(ODATA, 1);
    scene.items.edit(code(0), json!({"Name": 7, "<b>": true}));
    let run = scene.run(&[]).exits(0).json();
    let serving = Serving::start(&scene);
    let visitor = Visitor::sign_in(&serving, &create_token(&scene, "none", "read"));
    let page = visitor.request("GET", &format!("run?trouble=1&id={}", run["run"].as_str().expect("an id")), "").text;
    for line in ["<code>Name</code> changed from text to number", "<code>&lt;b&gt;</code> appeared as boolean"] {
        assert!(page.contains(line), "{page}");
    }
    assert!(visitor.request("GET", "runs", "").text.contains("2 schema changes"));
}

#[test]
fn the_pages_offer_only_kept_versions_and_say_what_became_of_the_others() {
    let scene = Scene::extended(ODATA, "    keep: {versions: 2, days: 0}\n");
    for number in 0..4 {
        scene.items.put(json!({"Code": code(number)}));
        scene.sync();
    }
    let serving = Serving::start(&scene);
    let visitor = Visitor::sign_in(&serving, &create_token(&scene, "read", "read"));

    let page = visitor.request("GET", "partition?route=items&partition=nl", "").text;
    assert!(page.contains("Versions before 3 are no longer kept") && !page.contains("Older versions"), "{page}");
    assert_eq!([3, 4].map(|it| page.contains(&format!("Show the changes of version {it}"))), [false, true]);
    for stale in ["rows?route=items&partition=nl&version=2", "diff?route=items&partition=nl&from=2&to=3"] {
        let Page { status, text, .. } = visitor.request("GET", stale, "");
        assert!(status == 404 && text.contains("is no longer kept"), "{stale}: {text}");
    }

    scene.draft(scene.config(ODATA).replace("  items:", "  others:"));
    assert!(visitor.request("GET", "plan", "").text.contains("erpsync purge items"));
}
