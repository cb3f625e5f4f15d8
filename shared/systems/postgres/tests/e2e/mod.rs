//! The `postgres` target, against a real server.

mod access;
mod brake;
mod catching_up;
mod columns;
mod kills;
mod ledger;
mod server;
mod verifying;

use std::ops::Deref;

use erpsync_sandbox::{Entity, Erp, Table, TimestampStyle};
use serde_json::Value;

use self::server::Postgres;
use crate::support::{Ended, Project, item, items};

const READ: &str = "source: {connection: erp, entity: Items, key: Code, changed: ModifiedAt}";
const PUSHED: &str = "source: {push: true, key: Code}";

/// The sandbox ERP and a database, joined by the route and table `items`.
struct Reports {
    erp: Erp,
    items: Table,
    database: Postgres,
    project: Project,
}

impl Reports {
    fn new(route: &str, target: &str) -> Self {
        Self::of(items(TimestampStyle::Zoned), route, target)
    }

    /// Plain reports on the items `0..count`, after a first run.
    fn loaded(count: usize) -> Self {
        let reports = Self::new(READ, "");
        reports.stock(count);
        reports.sync(&[]);
        reports
    }

    fn of(entity: Entity, route: &str, target: &str) -> Self {
        let (erp, database, mut project) = (Erp::start().expect("the ERP starts"), Postgres::start(), Project::empty());
        project.set_variable("ERPSYNC_SECRET_DATABASE", database.url());
        let reports = Self { items: erp.table("nl", entity), erp, database, project };
        reports.activate(&reports.config(route, target));
        reports
    }

    fn config(&self, route: &str, target: &str) -> String {
        format!(
            "version: 1
connections:
  erp: {{type: odata, url: '{}/${{partition}}/odata/v4', partitions: [nl]}}
  reports: {{type: postgres, url: '${{secrets.DATABASE}}'}}
routes:
  items: {{{route}, target: {{connection: reports, table: items, {target}}}}}
",
            self.erp.url()
        )
    }

    fn stock(&self, count: usize) {
        (0..count).for_each(|number| self.items.put_at(item(number), "2020-01-02T08:09:10Z"));
    }

    /// Returns how many rows went to the table.
    #[track_caller]
    fn sync(&self, flags: &[&str]) -> u64 {
        self.run(flags).exits(0).json()["totals"]["delivered"].as_u64().expect("a count")
    }

    #[track_caller]
    fn push(&self, records: &str) -> Ended {
        self.call_with_input(&["push", "items"], records).exits(0);
        self.run(&[])
    }

    fn shown_version(&self) -> String {
        self.database.sql("SELECT version FROM erpsync_versions WHERE table_name = 'items'")
    }

    #[track_caller]
    fn assert_in_step(&self) {
        let line = |row: &Value| format!("{}|{}", row["Code"], row["Name"]);
        let mirrored = self.database.rows(r#"SELECT "Code", "Name" FROM items ORDER BY _key"#);
        assert_eq!(Vec::from_iter(mirrored.iter().map(line)), Vec::from_iter(self.items.rows().iter().map(line)));
        assert_eq!(self.shown_version(), self.json(&["partitions", "items"])[0]["version"].to_string());
    }
}

impl Deref for Reports {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}
