//! Business Central, against the sandbox's twin. No test ends with a breach of the system's rules.

mod access;
mod notifications;
mod reading;
mod subscriptions;
mod writing;

use std::ops::Deref;

use erpsync_sandbox::Request;
use erpsync_sandbox::business_central::{BcCompany, BusinessCentral};
use serde_json::{Value, json};

use crate::support::{Project, Serving, eventually};

const ITEMS: &str = "  items: {source: {connection: bc, entity: items}}";
const CLIENT_STATE: &str = "open-sesame";

/// An environment with one company, and a project that knows its secrets.
struct Firm {
    project: Project,
    bc: BusinessCentral,
    company: BcCompany,
}

impl Firm {
    fn unconfigured() -> Self {
        let (bc, mut project) = (BusinessCentral::start().expect("the twin starts"), Project::empty());
        project.set_variable("ERPSYNC_SECRET_BC", &bc.options().client_secret);
        Self { company: bc.company("Cronus"), bc, project }
    }

    #[track_caller]
    fn new(routes: &str) -> Self {
        let firm = Self::unconfigured();
        firm.activate(&firm.config(&format!("partitions: [{}]", firm.company.id()), routes));
        firm
    }

    /// `connection` holds members of a YAML flow mapping.
    fn config(&self, connection: &str, routes: &str) -> String {
        let (url, token_url, client_id) = (self.bc.api_url(), self.bc.token_url(), self.bc.options().client_id);
        format!(
            "version: 1
connections:
  bc: {{type: business-central, url: '{url}', token_url: '{token_url}', client_id: {client_id},
       client_secret: '${{secrets.BC}}', {connection}}}
routes:
{routes}
"
        )
    }

    /// A run of `items` that must succeed. Returns the first partition's result.
    #[track_caller]
    fn sync(&self, run_type: &str) -> Value {
        self.json(&["run", "items", "--type", run_type])["partitions"][0].take()
    }

    #[track_caller]
    fn mirrors(&self, set: &str, companies: &[&BcCompany]) -> bool {
        by_id(self.rows(set)) == by_id(companies.iter().flat_map(|company| company.rows(set)).collect())
    }

    #[track_caller]
    fn assert_in_step(&self) {
        assert_eq!(by_id(self.rows("items")), by_id(self.company.rows("items")));
    }

    /// The requests since the last call whose path has this part.
    fn take_requests(&self, part: &str) -> Vec<Request> {
        self.bc.take_log().into_iter().map(|it| it.request).filter(|it| it.path.contains(part)).collect()
    }
}

impl Deref for Firm {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Drop for Firm {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.bc.violations(), [""; 0]);
            assert_eq!(self.bc.subscriptions_lost(), 0);
        }
    }
}

/// A firm with five items under `serve`, whose routes run on events.
struct Hooked {
    serving: Serving,
    firm: Firm,
}

impl Hooked {
    /// Upkeep takes its first look after `check_every`, or after a minute.
    fn new(check_every: &str, sets: &[&str]) -> Self {
        let firm = Firm::unconfigured();
        firm.set_secret("HOOK", CLIENT_STATE);
        stock(&firm.company, 5);
        let hooked = Self { serving: Serving::start(&firm), firm };
        hooked.activate(&hooked.hooked_config(check_every, sets));
        hooked
    }

    /// With the items subscribed and read, and their loop proven.
    fn live(check_every: &str) -> Self {
        let hooked = Self::new(check_every, &["items"]);
        hooked.subscribe();
        hooked.sync("full");
        hooked.call(&["resume", "items"]).exits(0);
        hooked.call(&["webhooks", "assume-live", "items"]).exits(0);
        hooked
    }

    fn hooked_config(&self, check_every: &str, sets: &[&str]) -> String {
        let triggers = "triggers: [{event: [created, changed, deleted]}]";
        let route = |set: &&str| format!("  {set}: {{source: {{connection: bc, entity: {set}}}, {triggers}}}\n");
        let connection =
            format!("partitions: all, webhook: {{secret: '${{secrets.HOOK}}', check_every: {check_every}}}");
        let routes: String = sets.iter().map(route).collect();
        format!("{}public_url: {}\n", self.config(&connection, &routes), self.serving.url())
    }

    /// Returns the states.
    #[track_caller]
    fn subscribe(&self) -> Vec<Value> {
        self.list(&["webhooks", "subscribe"]).iter().map(|it| it["state"].clone()).collect()
    }

    /// Returns the change types, which the receiver must have taken.
    #[track_caller]
    fn deliver(&self) -> Vec<String> {
        let [delivery] = &self.bc.deliver()[..] else { panic!("one request holds all notifications") };
        assert_eq!(delivery.status, Some(200));
        let mut types: Vec<_> = delivery.notifications.iter().map(|it| text(&it["changeType"])).collect();
        types.sort();
        types
    }

    #[track_caller]
    fn await_step(&self) {
        eventually("the items are in step", || self.mirrors("items", &[&self.company]).then_some(()));
    }

    #[track_caller]
    fn await_loop(&self, state: &str) {
        eventually(state, || (self.json(&["webhooks", "list"])[0]["loop"] == state).then_some(()));
    }

    #[track_caller]
    fn last_approach(&self) -> Value {
        let versions = self.list(&["versions", "items"]).into_iter();
        versions.max_by_key(|it| it["version"].as_u64()).expect("there is a version")["actual"].take()
    }
}

impl Deref for Hooked {
    type Target = Firm;

    fn deref(&self) -> &Firm {
        &self.firm
    }
}

fn number(index: usize) -> String {
    format!("A-{index:03}")
}

fn stock(company: &BcCompany, count: usize) {
    for index in 0..count {
        company.put("items", json!({"number": number(index), "displayName": format!("Item {index}")}));
    }
}

fn retitle(company: &BcCompany, index: usize, title: &str) {
    company.edit("items", &number(index), json!({"displayName": title}));
}

fn text(value: &Value) -> String {
    value.as_str().expect("text").to_owned()
}

fn by_id(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_key(|row| text(&row["id"]));
    rows
}
