//! `serve` is killed again and again, while the ERP changes, webhooks come and the shop fails.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use erpsync_sandbox::{Fault, Request};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Serving, UPSERT, code, eventually, item};

const ROUTES: [&str; 2] = ["items", "orders"];
/// The first are never deleted, since an empty source proves no delete.
const KEPT: usize = 10;
const KEYS: usize = 60;
const PAUSE_BETWEEN_CHANGES: Duration = Duration::from_millis(250);
/// A killed worker's lease blocks its job for 15 seconds, so the test could pass with nothing done.
const LEAST_WORKING_LIVES: usize = 2;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

/// Two lanes, so that one may work while the other waits for a lease.
fn scene() -> Scene {
    let scene = Scene::new(ODATA);
    let (erp, shop) = (scene.erp.url(), scene.shop.url());
    // A long overlap would find the changes of lost events too. Deletes pile up behind a killed worker's lease.
    let read = "source: {connection: erp, entity: Items, key: Code, changed: ModifiedAt, overlap: 5s, max_deletes: 90%}
    triggers: [{event: [created, changed, deleted]}, {every: 5s}]";
    scene.activate(&format!(
        "version: 1
connections:
  erp: {{type: odata, url: '{erp}/nl/odata/v4', webhook: {{scheme: token, secret: '${{secrets.HOOK}}'}}}}
  shop: {{type: rest, url: '{shop}/api', settle: 5s}}
  desk: {{type: rest, url: '{shop}/api', settle: 5s}}
routes:
  items:
    {read}
    target: {{connection: shop, {UPSERT}}}
  orders:
    {read}
    target: {{connection: desk, {FIND_CREATE_UPDATE}}}"
    ));
    scene.set_secret("HOOK", "open-sesame");
    scene.erp.clock().follow_real_time();
    (0..KEYS / 2).for_each(|number| scene.items.put_at(item(number), "2020-01-01T00:00:00Z"));
    scene.call(&["run", "--all"]).exits(0);
    for route in ROUTES {
        scene.call(&["resume", route]).exits(0);
    }
    scene
}

fn is_write(request: &Request) -> bool {
    request.method != "GET"
}

/// Each fault strikes one write in 25. Returns a count of the strikes.
fn make_the_shop_fail(scene: &Scene, random: &mut Rng) -> impl Fn() -> usize + use<> {
    scene.shop.set_latency(Duration::from_millis(40));
    let faults = [Fault::status(500), Fault::FailAfterApplying, Fault::DropBeforeApplying, Fault::DropAfterApplying];
    let scripts = faults.map(|fault| {
        let random = Mutex::new(random.fork());
        scene.shop.when(move |request| is_write(request) && random.lock().expect("a lock").u8(..25) == 0).then(fault)
    });
    move || scripts.iter().map(|script| script.hits()).sum()
}

/// Notes each create of a record that the shop has. A later delete could hide it from a look at the end.
fn watch_for_repeated_creates(scene: &Scene) -> Arc<Mutex<Vec<String>>> {
    let (repeated, orders) = (Arc::new(Mutex::new(Vec::new())), scene.orders.clone());
    let noted = repeated.clone();
    scene.shop.when(|request| request.method == "POST").then(Fault::before(move |request| {
        let code = request.json().expect("a record")["Code"].as_str().expect("a code").to_owned();
        if !orders.find("Code", &code).is_empty() {
            noted.lock().expect("a lock").push(code);
        }
    }));
    repeated
}

/// Returns the change's event, if it has one. Either its timestamp or its event shows a change, and seldom both.
fn change(scene: &Scene, random: &mut Rng) -> Option<Value> {
    let (number, name) = (random.usize(..KEYS), json!({"Name": format!("Name {}", random.u32(..))}));
    let operation = match (scene.items.get(code(number)), random.u8(..4)) {
        (None, _) => {
            scene.items.put(item(number));
            "created"
        }
        (Some(_), 0) if number >= KEPT => {
            scene.items.delete(code(number));
            "deleted"
        }
        (Some(_), 1) => {
            scene.items.edit(code(number), name);
            return None;
        }
        (Some(_), _) => {
            scene.items.edit_keeping_timestamp(code(number), name);
            "changed"
        }
    };
    Some(json!({"entity": "Items", "key": code(number), "operation": operation}))
}

/// The ERP's staff, and its sender of webhooks.
#[derive(Default)]
struct Traffic {
    /// `None` while no `serve` lives.
    url: Mutex<Option<String>>,
    is_over: AtomicBool,
    changes: AtomicUsize,
}

impl Traffic {
    /// Sends each event until it is acknowledged, and never after that.
    fn flow(&self, scene: &Scene, mut random: Rng) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().expect("an HTTP client");
        let send = |event: &Value| {
            let Some(url) = self.url.lock().expect("a lock").clone() else { return false };
            let request = client.post(format!("{url}/hooks/erp")).bearer_auth("open-sesame").json(event);
            runtime.block_on(async { request.send().await }).is_ok_and(|answer| answer.status() == 202)
        };
        let mut unsent = VecDeque::new();
        while !self.is_over.load(SeqCst) {
            unsent.extend(change(scene, &mut random));
            self.changes.fetch_add(1, SeqCst);
            while unsent.pop_front_if(|event| send(event)).is_some() {}
            thread::sleep(PAUSE_BETWEEN_CHANGES);
        }
        for event in unsent {
            eventually("the last events are acknowledged", || send(&event).then_some(()));
        }
    }

    fn start_serving(&self, scene: &Scene) -> Serving {
        let serving = Serving::start(scene);
        *self.url.lock().expect("a lock") = Some(serving.url().to_owned());
        serving
    }
}

/// Ends the traffic on a panic too, so that its thread can be joined.
struct Ending<'a>(&'a Traffic);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

/// Returns the number of writes that the shop took from each process that was killed.
fn kill_repeatedly(scene: &Scene, traffic: &Traffic, random: &mut Rng, length: Duration) -> Vec<usize> {
    let (began, mut lives) = (Instant::now(), Vec::new());
    // The first life has met no kill.
    let has_worked = |lives: &[usize]| lives.iter().skip(1).filter(|&&it| it > 0).count() >= LEAST_WORKING_LIVES;
    while began.elapsed() < length || !has_worked(&lives) {
        assert!(began.elapsed() < length + Duration::from_secs(180), "no work is done between kills: {lives:?}");
        let serving = traffic.start_serving(scene);
        thread::sleep(Duration::from_millis(random.u64(1500..5000)));
        *traffic.url.lock().expect("a lock") = None;
        serving.kill();
        let log = scene.shop.take_log();
        lives.push(log.iter().filter(|it| is_write(&it.request) && it.status.is_some_and(|it| it < 300)).count());
        scene.erp.take_log();
    }
    lives
}

/// The shop's records of both routes, without the ids that it gave them, in the order of the ERP's rows.
fn delivered(scene: &Scene) -> [Vec<Value>; 2] {
    [scene.products.records(), scene.orders.records()].map(|records: BTreeMap<String, Value>| {
        let mut records = Vec::from_iter(records.into_values());
        for record in &mut records {
            record.as_object_mut().expect("a record").remove("id");
        }
        records.sort_by_key(|record| record["Code"].to_string());
        records
    })
}

/// Gives up in silence, and leaves it to an assertion to show the difference.
fn wait_for(mut is_reached: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_reached() && began.elapsed() < Duration::from_secs(120) {
        thread::sleep(Duration::from_secs(1));
    }
}

#[test]
fn serve_that_is_killed_every_few_seconds_ends_equal_to_the_source() {
    let length = Duration::from_secs(setting("ERPSYNC_SOAK_SECONDS", 30));
    let mut random = Rng::with_seed(setting("ERPSYNC_SEED", 1));
    let (scene, traffic) = (scene(), Traffic::default());
    scene.shop.take_log();
    let (repeated, faults) = (watch_for_repeated_creates(&scene), make_the_shop_fail(&scene, &mut random));

    let (lives, serving) = thread::scope(|scope| {
        let (ending, forked) = (Ending(&traffic), random.fork());
        scope.spawn(|| traffic.flow(&scene, forked));
        let lives = kill_repeatedly(&scene, &traffic, &mut random, length);
        drop(ending);
        (lives, traffic.start_serving(&scene))
    });
    println!(
        "{:?} changes, {} faults, {} kills; writes between them: {lives:?}",
        traffic.changes,
        faults(),
        lives.len()
    );

    // Nobody asks for a run, so only acknowledged events and the schedule can bring the versions there.
    let source = scene.items.rows();
    for route in ROUTES {
        wait_for(|| scene.rows(route) == source);
        assert_eq!(scene.rows(route), source, "the version of `{route}` differs from the ERP");
    }
    // A pass that a person asks for spares failed records their minutes of back-off. The shop still fails.
    wait_for(|| {
        scene.call(&["queue", "sync"]);
        delivered(&scene).iter().all(|records| *records == source)
    });
    for (route, records) in ROUTES.into_iter().zip(delivered(&scene)) {
        assert_eq!(records, source, "the target of `{route}` differs: {}", scene.json(&["queue", "list"]));
    }
    assert_eq!(*repeated.lock().expect("a lock"), [""; 0], "these were created while the shop had them");
    serving.terminate();
}
