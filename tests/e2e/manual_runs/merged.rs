//! Runs that wait for one partition together. The options of one do not apply to another.

use erpsync_sandbox::{Fault, Script};
use serde_json::{Value, json};

use crate::support::{ODATA, Running, Scene, Serving, Setup, code, eventually, is_page, stored};

const A: &str = "A-001";
const B: &str = "A-002";

/// 100 delivered items, and a read that has had its answer and does not end until it is let go.
struct BlockedRead {
    scene: Scene,
    page: Script,
    runs: Vec<Running>,
}

impl BlockedRead {
    fn new() -> Self {
        Self::of(Scene::new(ODATA))
    }

    fn of(scene: Scene) -> Self {
        scene.load(100);
        scene.take_writes();
        let page = scene.erp.when(is_page).once().then(Fault::HangAfterApplying);
        let runs = vec![scene.spawn(&["run", "items"])];
        page.arrived_blocking();
        Self { scene, page, runs }
    }

    /// How many have asked for a read that has not begun.
    fn pending_requests(&self) -> u64 {
        let is_job = |item: &stored::Item| item.collection.starts_with("read#") && item.name == "job";
        let job = stored::items(&self.scene).into_iter().find(is_job).expect("the read's job").value["record"].take();
        let waiting = job["later"].as_array().into_iter().flatten().chain([&job["pending"]]);
        waiting.filter_map(|ask| ask["askers"].as_u64()).sum()
    }

    fn after_request<T>(&self, ask: impl FnOnce() -> T) -> T {
        let (before, asked) = (self.pending_requests(), ask());
        eventually("the read is asked for", || (self.pending_requests() > before).then_some(()));
        asked
    }

    fn start(&mut self, flags: &[&str]) {
        let run = self.after_request(|| self.scene.spawn(&[&["run", "items"], flags].concat()));
        self.runs.push(run);
    }

    fn rename(&self, key: &str) {
        self.scene.items.edit(key, json!({"Name": "renamed"}));
    }

    /// Lets the read go, and waits for all runs.
    fn end(self) -> Scene {
        self.page.release();
        self.runs.into_iter().for_each(|run| drop(run.wait()));
        let has_ended = |run: &Value| run["state"] != "running";
        eventually("the runs end", || self.scene.list(&["runs"]).iter().all(has_ended).then_some(()));
        self.scene
    }
}

fn put(key: &str) -> String {
    format!("PUT /api/products/{key}")
}

#[test]
fn a_baseline_of_one_key_does_not_cover_what_a_plain_run_finds() {
    let mut busy = BlockedRead::new();
    [A, B].into_iter().for_each(|key| busy.rename(key));
    busy.start(&["--key", A, "--baseline"]);
    busy.start(&[]);
    let scene = busy.end();
    assert_eq!(scene.take_writes(), [put(B)]);
    scene.run_full().exits(0);
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn a_baseline_behind_a_plain_run_leaves_that_ones_changes_to_be_sent() {
    let mut busy = BlockedRead::new();
    busy.rename(B);
    busy.start(&[]);
    busy.start(&["--key", A, "--baseline"]);
    assert_eq!(busy.end().take_writes(), [put(B)]);
}

#[test]
fn a_baseline_and_a_resend_each_keep_to_their_own_key() {
    let mut busy = BlockedRead::new();
    busy.rename(A);
    busy.start(&["--key", A, "--baseline"]);
    busy.start(&["--key", B, "--resend"]);
    busy.start(&["--type", "full"]);
    assert_eq!(busy.end().take_writes(), [put(B)]);
}

#[test]
fn allow_deletes_for_one_key_lifts_no_guard_of_a_full_run() {
    let mut busy = BlockedRead::new();
    (0..50).for_each(|number| busy.scene.items.delete(code(number)));
    busy.start(&["--key", A, "--allow-deletes"]);
    busy.start(&["--type", "full"]);
    let scene = busy.end();
    assert_eq!(scene.take_writes(), [format!("DELETE /api/products/{A}")]);
    assert_eq!(scene.partition()["held_deletes"], 49);
}

#[test]
fn a_baseline_covers_neither_a_webhooks_run_nor_a_schedules() {
    let hooked = Setup { erp: "webhook: {scheme: token, secret: '${secrets.HOOK}'}", ..ODATA };
    for trigger in ["{event: [changed]}", "{every: 1s}"] {
        let scene = Scene::new(ODATA);
        scene.activate(&format!("{}    triggers: [{trigger}]\n", scene.config(hooked)));
        scene.set_secret("HOOK", "open-sesame");
        scene.call(&["resume", "items"]).exits(0);
        let mut busy = BlockedRead::of(scene);
        busy.rename(B);
        busy.start(&["--key", A, "--baseline"]);
        let _serving = busy.after_request(|| {
            let serving = Serving::start(&busy.scene);
            serving.post_events(json!({"entity": "Items", "key": B, "operation": "changed"}));
            serving
        });
        busy.page.release();
        eventually("the shop has the change", || busy.scene.products.get(B).filter(|it| it["Name"] == "renamed"));
    }
}

#[test]
fn a_baseline_of_one_key_covers_no_other_that_a_new_target_lacks() {
    let scene = Scene::synced(Setup { target: "", ..ODATA }, 3);
    scene.activate(&scene.config(ODATA));
    scene.run(&["--key", A, "--baseline"]).exits(0);
    assert_eq!(scene.take_writes(), [put("A-000"), put(B)]);
}
