//! Exact Online, against its twin.

mod check;
mod consent;
mod divisions;
mod feeds;
mod limits;
mod lists;
mod tokens;
mod webhooks;
mod writes;

use std::ops::Deref;
use std::time::Duration;

use erpsync_sandbox::Request;
use erpsync_sandbox::exact_online::{ExactDivision, ExactOnline};
use serde_json::Value;

use crate::support::{Ended, Project, age_store};

const FIRST: u32 = 700_001;
const SECOND: u32 = 700_002;
const ONE: &str = "partitions: [700001]";
const BOTH: &str = "partitions: [700001, 700002]";
const ACCOUNTS: &str = "  accounts: {source: {connection: exact, entity: sync/CRM/Accounts}}";
const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_hours(24);

/// Two divisions of five accounts and two entries each, and a project that has a first refresh token.
struct Office {
    exact: ExactOnline,
    first: ExactDivision,
    second: ExactDivision,
    project: Project,
}

impl Office {
    fn unconfigured() -> Self {
        let exact = ExactOnline::start().expect("the twin starts");
        exact.clock().set("2031-05-06T12:00:00Z");
        let [first, second] = [FIRST, SECOND].map(|code| exact.division(code));
        [&first, &second].iter().for_each(|division| division.seed(5, 2));
        let mut office = Self { exact, first, second, project: Project::empty() };
        office.give_secret("CLIENT", ExactOnline::CLIENT_SECRET);
        office.give_secret("HOOK", ExactOnline::WEBHOOK_SECRET);
        office.give_new_token();
        office
    }

    fn new(connection: &str, routes: &str) -> Self {
        let office = Self::unconfigured();
        office.activate(&office.config(connection, routes));
        office
    }

    fn config(&self, connection: &str, routes: &str) -> String {
        self.config_without_token(&format!("refresh_token: '${{secrets.REFRESH}}', {connection}"), routes)
    }

    fn config_without_token(&self, connection: &str, routes: &str) -> String {
        let (url, id) = (self.exact.url(), ExactOnline::CLIENT_ID);
        let login = format!("client_id: {id}, client_secret: '${{secrets.CLIENT}}'");
        format!(
            "version: 1
connections:
  exact: {{type: exact-online, url: '{url}', {login}, {connection}}}
routes:
{routes}
"
        )
    }

    fn give_secret(&mut self, name: &str, value: &str) {
        self.project.set_variable(&format!("ERPSYNC_SECRET_{name}"), value);
    }

    fn give_new_token(&mut self) -> String {
        let token = self.exact.issue_refresh_token();
        self.give_secret("REFRESH", &token);
        token
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> Ended {
        let ended = self.call(&[&["run", "--json"], args].concat());
        assert_no_secret(&ended);
        ended
    }

    /// The first partition's result.
    #[track_caller]
    fn sync(&self, args: &[&str]) -> Value {
        self.run(args).exits(0).json()["partitions"][0].take()
    }

    fn account(&self, index: usize) -> String {
        self.first.rows("Accounts")[index]["ID"].as_str().expect("a key").to_owned()
    }

    fn requests(&self, predicate: impl Fn(&Request) -> bool) -> usize {
        self.exact.log().iter().filter(|exchange| predicate(&exchange.request)).count()
    }

    /// Moves the twin's clock on, and every moment in the store back.
    fn let_pass(&self, time: Duration) {
        self.exact.clock().advance(time);
        age_store(self, time);
    }

    /// Asserts that the route holds the first division's present rows.
    #[track_caller]
    fn assert_in_step(&self, route: &str, resource: &str, field: &str) {
        let brief = |rows: Vec<Value>| {
            let mut brief: Vec<_> = rows.iter().map(|row| format!("{} {}", row["ID"], row[field])).collect();
            brief.sort();
            brief
        };
        assert_eq!(brief(self.list(&["rows", route, "--partition", "700001"])), brief(self.first.rows(resource)));
    }

    #[track_caller]
    fn assert_no_breach(&self) {
        assert_eq!(self.exact.violations(), [""; 0]);
    }
}

impl Deref for Office {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

fn is_token_request(request: &Request) -> bool {
    request.path == "/api/oauth2/token"
}

fn is_for_accounts(request: &Request) -> bool {
    request.path.ends_with("/Accounts")
}

/// All of the twin's codes and tokens begin alike.
#[track_caller]
fn assert_no_secret(ended: &Ended) {
    for secret in ["stampNL001", ExactOnline::CLIENT_SECRET, ExactOnline::WEBHOOK_SECRET] {
        assert!(!ended.stdout.contains(secret) && !ended.stderr.contains(secret), "{secret} is shown: {ended}");
    }
}

#[track_caller]
fn assert_says(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "{text} lacks {part:?}");
}
