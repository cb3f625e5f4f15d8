//! A restored store that holds a part of one commit, as DynamoDB's can.

use std::fs;
use std::path::PathBuf;

use rusqlite::types::Value as Sql;
use serde_json::json;

use crate::support::{ODATA, Project, Scene, code, item, stored};

/// Keeps every write to a project's store from now on, and can put the store back to any point in between.
struct Journal<'a> {
    project: &'a Project,
    commits: Vec<Vec<Written>>,
    files: Vec<(PathBuf, Vec<u8>)>,
}

#[derive(Debug)]
struct Written {
    position: i64,
    collection: String,
}

impl<'a> Journal<'a> {
    fn of(project: &'a Project, action: impl FnOnce()) -> Self {
        let database = stored::open(project);
        let note = "INSERT INTO journal VALUES (new.collection, new.name, new.revision, new.value)";
        let start = format!(
            "CREATE TABLE earlier AS SELECT collection, name, revision, value FROM items;
             CREATE TABLE journal (collection, name, revision, value);
             CREATE TRIGGER inserted AFTER INSERT ON items BEGIN {note}; END;
             CREATE TRIGGER updated AFTER UPDATE ON items BEGIN {note}; END;
             CREATE TRIGGER deleted AFTER DELETE ON items
             BEGIN INSERT INTO journal VALUES (old.collection, old.name, NULL, NULL); END"
        );
        database.execute_batch(&start).expect("the journal starts");
        action();
        database.execute_batch("DROP TRIGGER inserted; DROP TRIGGER updated; DROP TRIGGER deleted").expect("it ends");
        let mut query = database.prepare("SELECT rowid, collection, revision FROM journal").expect("a query");
        let rows =
            query.query_map([], |row| Ok((Written { position: row.get(0)?, collection: row.get(1)? }, row.get(2)?)));
        let (mut commits, mut current) = (Vec::<Vec<Written>>::new(), Sql::Null);
        for (written, revision) in rows.expect("the journal is read").map(|row| row.expect("a row")) {
            // A delete has no revision, and goes with the write before it.
            if revision != Sql::Null && revision != current {
                current = revision;
                commits.push(Vec::new());
            }
            commits.last_mut().expect("a commit begins with a write").push(written);
        }
        let objects = stored::objects(project).into_iter().map(|path| project.path(".erpsync/objects").join(path));
        let files = objects.map(|path| (path.clone(), fs::read(path).expect("a file"))).collect();
        Self { project, commits, files }
    }

    /// Puts the store back to each commit that writes to `collection`, once without each of its items.
    fn tear(&self, collection: &str, mut check: impl FnMut()) {
        let writes_there = |commit: &&Vec<Written>| commit.iter().any(|it| it.collection.starts_with(collection));
        let commits = Vec::from_iter(self.commits.iter().filter(writes_there));
        assert!(!commits.is_empty(), "no commit writes to {collection}");
        for commit in commits {
            for lost in commit {
                eprintln!("without {lost:?} of {commit:?}");
                self.restore(commit[commit.len() - 1].position, lost.position);
                check();
            }
        }
    }

    fn restore(&self, until: i64, without: i64) {
        let replay = format!(
            "BEGIN;
             DELETE FROM items;
             CREATE TEMP TABLE writes AS SELECT * FROM earlier;
             INSERT INTO writes SELECT * FROM journal WHERE rowid <= {until} AND rowid != {without} ORDER BY rowid;
             INSERT INTO items (collection, name, revision, value) SELECT * FROM writes
             WHERE rowid IN (SELECT max(rowid) FROM writes GROUP BY collection, name) AND value IS NOT NULL;
             COMMIT"
        );
        stored::open(self.project).execute_batch(&replay).expect("the store is restored");
        stored::rewrite(self.project, |item| {
            if item.name == "lease" {
                item.value["record"]["expires_at"] = json!("2001-01-01T00:00:00Z");
            }
        });
        for (path, bytes) in &self.files {
            fs::create_dir_all(path.parent().expect("a folder")).and_then(|()| fs::write(path, bytes)).expect("a file");
        }
    }
}

fn remove(project: &Project, collection: &str) {
    let removed = stored::open(project).execute("DELETE FROM items WHERE collection LIKE ? || '%'", [collection]);
    assert!(removed.expect("the items are removed") > 0);
}

/// The shop is put back too, so that a change which the engine forgets stays missing there.
fn the_next_run_repairs_a_torn(collection: &str) {
    let scene = Scene::synced(ODATA, 3);
    let before = scene.products.get(code(1)).expect("it is delivered");
    scene.items.edit(code(1), json!({"Name": "renamed"}));
    scene.items.put(item(3));
    Journal::of(&scene, || drop(scene.run(&["--no-deliver"]).exits(0))).tear(collection, || {
        scene.products.insert(code(1), before.clone());
        scene.products.remove(code(3));
        scene.sync_in_step();
        assert_eq!(scene.partition()["rows"], 4);
    });
}

#[test]
fn half_a_published_version_is_read_afresh() {
    the_next_run_repairs_a_torn("versions#");
}

#[test]
fn half_of_the_queued_entries_are_queued_again() {
    the_next_run_repairs_a_torn("entries#");
}

#[test]
fn half_the_end_of_a_read_holds_up_no_other() {
    the_next_run_repairs_a_torn("results#");
}

/// The entries still carry the baseline, and the version has a change that is not queued yet.
#[test]
fn a_change_that_is_published_but_not_queued_is_no_part_of_an_earlier_baseline() {
    let scene = Scene::with_items(ODATA, 2);
    scene.run(&["--baseline", "--no-deliver"]).exits(0);
    scene.items.edit(code(1), json!({"Name": "renamed"}));
    let journal = Journal::of(&scene, || drop(scene.run(&["--no-deliver"]).exits(0)));
    let publishing =
        journal.commits.iter().find(|commit| commit.iter().any(|it| it.collection.starts_with("versions#")));
    journal.restore(publishing.and_then(|commit| commit.last()).expect("a version is published").position, 0);
    scene.call(&["queue", "sync"]).exits(0);
    scene.sync();
    assert_eq!(scene.take_writes(), ["PUT /api/products/A-001"]);
}

#[test]
fn half_an_activation_leaves_a_configuration_that_can_be_replaced() {
    let scene = Scene::with_items(ODATA, 1);
    let config = scene.config(ODATA) + "    priority: 7\n";
    Journal::of(&scene, || scene.activate(&config)).tear("config", || {
        scene.activate(&config);
        scene.sync();
    });
}

#[test]
fn a_partition_whose_versions_or_state_are_gone_is_read_afresh_and_nothing_is_sent_again() {
    for collection in ["versions#", "partitions#"] {
        let scene = Scene::synced(ODATA, 3);
        scene.items.put(item(3));
        scene.sync();
        scene.take_writes();
        remove(&scene, collection);
        scene.items.edit_keeping_timestamp(code(0), json!({"Name": "renamed"}));
        assert_eq!(scene.sync()["actual"], "copy");
        scene.assert_in_step();
        assert_eq!(scene.take_writes(), ["PUT /api/products/A-000"]);

        scene.items.delete(code(1));
        scene.run_full().exits(0);
        scene.assert_in_step();
    }
}

#[test]
fn a_full_run_finds_the_entries_that_the_index_of_due_ones_lacks() {
    let scene = Scene::with_items(ODATA, 3);
    scene.run(&["--no-deliver"]).exits(0);
    remove(&scene, "due#");
    scene.run_full().exits(0);
    scene.assert_in_step();
}

const PUSHED: &str = "version: 1\nroutes: {orders: {source: {push: true, key: No}}}\n";

#[test]
fn pushed_records_outlast_half_a_version() {
    let project = Project::with(PUSHED);
    let push = |number| project.call_with_input(&["push", "orders"], &json!({"No": number}).to_string()).exits(0);
    let run = || drop(project.call(&["run", "orders"]).exits(0));
    push(1);
    run();
    push(2);
    Journal::of(&project, run).tear("versions#", || {
        run();
        assert_eq!(project.rows("orders"), [json!({"No": 1}), json!({"No": 2})]);
    });
}

#[test]
fn a_lost_ingest_batch_is_reported_once_and_holds_up_no_other() {
    let project = Project::with(PUSHED);
    project.call_with_input(&["push", "orders"], r#"[{"No": 1}, {"No": 2}]"#).exits(0);
    remove(&project, "parcels#");
    project.call_with_input(&["push", "orders"], r#"{"No": 3}"#).exits(0);
    project.call(&["run", "orders"]).exits(1).tells(&["2 ingested records are not in the store"]);
    assert_eq!(project.rows("orders"), [json!({"No": 3})]);
    project.call(&["run", "orders"]).exits(0);
}
