//! Connections that ask the system for their partitions.

use std::ops::Deref;

use erpsync_sandbox::{Auth, Erp, Fault, Request, RestPaging, TimestampStyle};
use serde_json::{Value, json};

use crate::support::{Project, item, items};

/// An ERP with the companies `be`, `demo` and `nl`, of which `demo` is left out.
struct Companies {
    erp: Erp,
    project: Project,
}

impl Companies {
    fn new(service: &str) -> Self {
        let companies = Self { erp: Erp::start().expect("the ERP starts"), project: Project::empty() };
        ["be", "demo", "nl"].iter().for_each(|name| companies.found(name));
        companies.erp.odata(|options| options.page_cap = 2);
        companies.erp.rest(|options| (options.page_cap, options.paging) = (2, RestPaging::NextLink));
        companies.erp.set_auth(Auth::Bearer("sesame".into()));
        companies.set_secret("TOKEN", "sesame");
        let (kind, rows, source) = match service {
            "rest" => ("rest", "rows: data,", "list: GET /Items, rows: data, paging: {type: next_link}"),
            _ => ("odata", "", "entity: Items"),
        };
        let url = companies.erp.url();
        companies.activate(&format!(
            "version: 1
connections:
  erp:
    type: {kind}
    url: '{url}/${{partition}}/{service}'
    auth: {{type: bearer, token: '${{secrets.TOKEN}}'}}
    partitions: {{all: true, url: '{url}/{service}/Companies', {rows} field: Code, except: [demo]}}
routes:
  items:
    source: {{connection: erp, key: Code, {source}}}
"
        ));
        companies
    }

    fn found(&self, company: &str) {
        self.erp.table(company, items(TimestampStyle::Zoned)).put(item(0));
    }

    #[track_caller]
    fn known(&self) -> Vec<String> {
        names(&self.json(&["partitions", "items"]))
    }

    fn was_asked_about(&self, company: &str) -> bool {
        self.erp.log().iter().any(|line| line.request.path.starts_with(&format!("/{company}/")))
    }
}

impl Deref for Companies {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

fn names(partitions: &Value) -> Vec<String> {
    let partitions = partitions.as_array().expect("a list").iter();
    partitions.map(|it| it["partition"].as_str().expect("a name").to_owned()).collect()
}

fn is_list(request: &Request) -> bool {
    request.path.ends_with("/Companies")
}

#[test]
fn a_new_company_is_picked_up_by_the_next_run_and_an_excepted_one_never() {
    for service in ["odata/v4", "odata/v2", "rest"] {
        let companies = Companies::new(service);
        assert_eq!(names(&companies.run(&[]).exits(0).json()["partitions"]), ["be", "nl"]);
        companies.found("Ä & Söhne/2");
        assert_eq!(names(&companies.run(&[]).exits(0).json()["partitions"]), ["be", "nl", "Ä & Söhne/2"]);
        assert_eq!(companies.rows("items").len(), 3);
        assert!(!companies.was_asked_about("demo"));
    }
}

#[test]
fn a_vanished_company_keeps_its_data_and_is_read_again_when_it_is_back() {
    let companies = Companies::new("odata/v4");
    companies.run(&[]).exits(0);
    companies.erp.remove_company("be");
    companies.erp.take_log();
    companies.run(&[]).exits(0);
    assert!(!companies.was_asked_about("be"));
    assert_eq!(companies.known(), ["be", "nl"]);
    assert_eq!(companies.list(&["rows", "items", "--partition", "be"]).len(), 1);

    companies.found("be");
    companies.run(&[]).exits(0);
    assert!(companies.was_asked_about("be"));
}

#[test]
fn a_failing_list_is_an_error_that_deletes_nothing_and_stops_no_known_company() {
    let companies = Companies::new("odata/v4");
    let refusal = companies.erp.when(is_list).then(Fault::status(403));
    companies.run(&[]).exits(1).tells(&["could not list its partitions", "403"]);
    refusal.clear();
    companies.run(&[]).exits(0);
    let rows = companies.rows("items");

    for (good_pages, fault, cause) in [(1, Fault::html(), "HTML"), (0, Fault::EmptyList, "lists none")] {
        companies.erp.when(is_list).skip(good_pages).then(fault);
        let report = companies.run(&[]).exits(1).tells(&["could not list its partitions", cause]).json();
        assert_eq!(names(&report["partitions"]), ["be", "nl"]);
        assert_eq!(companies.rows("items"), rows);
        companies.erp.clear_faults();
    }
}

#[test]
fn an_unfit_name_is_reported_and_kept_from_the_terminal() {
    let companies = Companies::new("odata/v4");
    companies.run(&[]).exits(0);
    companies.erp.companies().put(json!({"Code": "red\u{1b}[31m"}));
    let ended = companies.run(&[]).exits(1).tells(&["red", "no control characters"]);
    assert!(!ended.stderr.contains('\u{1b}'));
    assert_eq!(companies.known(), ["be", "nl"]);
}

#[test]
fn a_check_asks_for_the_list_and_tries_its_first_company() {
    for service in ["odata/v4", "rest"] {
        let companies = Companies::new(service);
        assert_eq!(companies.json(&["check", "--connect"])["connections"][0]["tried"], "be");
        assert!(companies.was_asked_about("be"));
        companies.set_secret("TOKEN", "wrong");
        companies.call(&["check", "--connect"]).exits(1).prints(&["could not list its partitions", "401"]);
    }
}

#[test]
fn a_plan_covers_companies_that_were_listed_after_the_draft() {
    let companies = Companies::new("odata/v4");
    let config = std::fs::read_to_string(companies.path("erpsync.yaml")).unwrap();
    let target = "    target: {connection: erp, partition: '${partition}', upsert: 'PUT /Copies/${id}'}\n";
    companies.draft(config + target);
    companies.run(&[]).exits(0);
    assert_eq!(companies.json(&["plan"])["routes"][0]["counts"]["create"], 2);
}
