//! Showing and resolving the conflicts of a pair of routes.

use std::ops::Deref;

use erpsync_sandbox::{Collection, Shop};
use serde_json::{Value, json};

use crate::support::{Project, assert_has};

/// Two systems whose customers `A` and `B` were in step, and have then got another name on both sides.
pub(crate) struct Quarrel {
    _systems: [Shop; 2],
    ours: Collection,
    pub theirs: Collection,
    project: Project,
}

impl Quarrel {
    pub(crate) fn new() -> Self {
        let systems = [(); 2].map(|()| Shop::start().expect("the shop starts"));
        let [ours, theirs] = systems.each_ref().map(|system| system.with_client_ids("customers"));
        let route = |from: &str, to: &str| {
            format!(
                "{{source: {{connection: {from}, list: GET /customers, get: 'GET /customers/${{key}}', key: code}},
        map: {{code: '${{code}}', name: '${{name}}'}},
        target: {{connection: {to}, upsert: 'PUT /customers/${{id}}', delete: 'DELETE /customers/${{id}}',
                 read: {{list: GET /customers, get: 'GET /customers/${{id}}'}}}}}}"
            )
        };
        let project = Project::with(&format!(
            "version: 1
connections:
  erp: {{type: rest, url: '{}/api'}}
  shop: {{type: rest, url: '{}/api'}}
routes:
  out: {}
  back: {}
",
            systems[0].url(),
            systems[1].url(),
            route("erp", "shop"),
            route("shop", "erp")
        ));
        ["A", "B"].iter().for_each(|code| ours.insert(code, json!({"code": code, "name": "Agreed"})));
        ["out", "back"].iter().for_each(|route| drop(project.call(&["run", route]).exits(0)));
        for code in ["A", "B"] {
            ours.edit(code, json!({"name": "Ours"}));
            theirs.edit(code, json!({"name": "<b>Theirs"}));
        }
        project.call(&["run", "out"]).exits(3);
        Self { _systems: systems, ours, theirs, project }
    }

    /// A customer's name on our side and on theirs.
    pub(crate) fn names(&self, code: &str) -> [Value; 2] {
        [&self.ours, &self.theirs].map(|side| side.get(code).expect("the customer exists")["name"].clone())
    }
}

impl Deref for Quarrel {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

#[test]
fn a_conflict_shows_both_values_wherever_its_record_is_shown() {
    let quarrel = Quarrel::new();
    for command in
        [&["queue", "list", "--status", "conflict"][..], &["queue", "show", "out", "A"], &["trace", "out", "A"]]
    {
        quarrel.call(command).exits(0).prints(&["conflict", "name   \"Ours\"  \"<b>Theirs\""]);
    }
    let conflict = json!([{"field": "name", "source": "Ours", "target": "<b>Theirs"}]);
    assert_has(&quarrel.list(&["queue", "list", "out"])[0], json!({"status": "conflict", "conflict": conflict}));
    quarrel.call(&["status"]).exits(0).prints(&["Routes back and out sync both ways."]);
    quarrel.call(&["plan", "out", "--connect"]).exits(0).prints(&["2 would be in conflict", "are not overwritten"]);
    assert_has(&quarrel.call(&["verify", "out", "--repair", "--json"]).exits(3).json(), json!({"parked": 2}));
    assert_eq!(quarrel.names("A"), ["Ours", "<b>Theirs"]);
}

#[test]
fn resolving_brings_the_chosen_value_to_the_other_side() {
    let quarrel = Quarrel::new();
    let resolve = |args: &[&str]| quarrel.call(&[&["queue", "resolve", "out"], args].concat());
    resolve(&["A"]).exits(2).tells(&["--take"]);
    resolve(&["--take", "source"]).exits(2);
    resolve(&["C", "--take", "source"]).exits(2).tells(&["no conflict with these keys"]);

    resolve(&["A", "--take", "source"]).exits(3).prints(&["The source wins 1 conflict."]);
    assert_eq!([quarrel.names("A"), quarrel.names("B")], [["Ours", "Ours"], ["Ours", "<b>Theirs"]]);
    assert_has(&quarrel.json(&["audit"])[1], json!({"action": "resolved", "detail": "1 of out, taking the source: A"}));
    resolve(&["A", "--take", "target"]).exits(2);

    resolve(&["--all", "--take", "target"]).exits(0).prints(&["The target wins 1 conflict.", "`erpsync run back`"]);
    quarrel.call(&["run", "back"]).exits(0);
    assert_eq!(quarrel.names("B"), ["<b>Theirs", "<b>Theirs"]);
    resolve(&["--all", "--take", "target"]).exits(0).prints(&["has no conflict"]);
}
