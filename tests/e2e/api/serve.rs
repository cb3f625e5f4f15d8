//! `serve`: stopping, going on, other processes on its data folder, and its log.

use std::io::{Read, Write};
use std::net::TcpStream;

use erpsync_sandbox::{Auth, Fault};
use serde_json::{Value, json};

use crate::interruptions::{await_first_checkpoint, until_a_checkpoint_is_due};
use crate::support::{
    ODATA, Project, Scene, Serving, Setup, assert_has, code, create_token, eventually, is_page, stored,
};

#[track_caller]
fn start_run(serving: &Serving, token: &str) -> Value {
    let mut answer = serving.call(token, "POST", "/routes/items/runs", r#"{"type":"full"}"#);
    assert_eq!(answer.status, 202, "{}", answer.body);
    answer.body["run"].take()
}

fn page_queries(scene: &Scene) -> Vec<String> {
    let pages = scene.erp.take_log().into_iter().map(|line| line.request).filter(is_page);
    pages.map(|page| page.raw_query).collect()
}

#[test]
fn after_sigterm_in_mid_read_a_restart_goes_on_from_the_checkpoint() {
    let scene = Scene::with_items(ODATA, 12);
    scene.cap_pages(2);
    let (serving, token) = (Serving::start(&scene), create_token(&scene, "none", "full"));
    scene.erp.when(is_page).once().then(until_a_checkpoint_is_due());
    let page = scene.erp.when(is_page).nth(2).then(Fault::Hang);
    let run = start_run(&serving, &token);
    page.arrived_blocking();
    await_first_checkpoint(&scene);
    serving.signal("TERM");
    serving.await_line("stopping");
    page.release();
    serving.wait();
    let before = page_queries(&scene);
    assert_has(&scene.json(&["versions", "items"])[0], json!({"state": "loading", "rows": 2 * before.len()}));

    let serving = Serving::start(&scene);
    assert_has(&serving.await_line("the run ended"), json!({"run": run, "state": "succeeded"}));
    let after = page_queries(&scene);
    assert!(!after.is_empty() && after.iter().all(|query| !before.contains(query)), "{before:?} {after:?}");
    scene.assert_in_step();
}

#[test]
fn a_source_that_hangs_does_not_keep_it_from_stopping() {
    let scene = Scene::with_items(ODATA, 2);
    let (serving, token) = (Serving::start(&scene), create_token(&scene, "none", "full"));
    let page = scene.erp.when(is_page).once().then(Fault::Hang);
    start_run(&serving, &token);
    page.arrived_blocking();
    serving.signal("INT");
    serving.wait();
    assert_eq!(page_queries(&scene).len(), 1);

    let serving = Serving::start(&scene);
    assert_eq!(serving.await_line("the run ended")["state"], "succeeded");
    scene.assert_in_step();
}

#[test]
fn a_request_under_way_is_finished_after_sigterm() {
    let project = Project::empty();
    let (serving, token) = (Serving::start(&project), create_token(&project, "full", "none"));
    let address = serving.url().trim_start_matches("http://").to_owned();
    project.call(&["serve", "--listen", &address]).exits(1).tells(&["cannot listen"]);
    project.call(&["serve", "--listen", "8080"]).exits(2).tells(&["HOST:PORT"]);

    let (mut stream, body) = (TcpStream::connect(&address).unwrap(), r#"{"value":"late"}"#);
    let head = format!(
        "PUT /api/v1/secrets/KEY HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n\
         content-type: application/json\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all(head.as_bytes()).unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    serving.signal("TERM");
    serving.await_line("stopping");
    stream.write_all(body.as_bytes()).unwrap();
    let answer = std::io::read_to_string(stream).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    serving.wait();
}

#[test]
fn it_notices_what_other_processes_apply_resume_and_set() {
    let (scene, project) = (Scene::new(ODATA), Project::empty());
    scene.stock(2);
    scene.erp.set_auth(Auth::bearer("right"));
    let (serving, token) = (Serving::start(&project), create_token(&project, "none", "full"));
    let erp = "auth: {type: bearer, token: '${secrets.KEY}'}";
    project.activate(&scene.config(Setup { erp, ..ODATA }));
    project.set_secret("KEY", "wrong");
    start_run(&serving, &token);
    assert_eq!(serving.await_line("the run ended")["state"], "failed");

    project.set_secret("KEY", "right");
    project.activate(&(scene.config(Setup { erp, ..ODATA }) + "    triggers: [{every: 1s, run: full}]\n"));
    project.call(&["resume", "items"]).exits(0);
    eventually("the schedule has run", || (scene.products.len() == 2).then_some(()));
}

#[test]
fn it_takes_up_the_run_of_a_process_that_has_gone_and_outlives_a_workers_error() {
    let scene = Scene::with_items(ODATA, 2);
    let store = stored::open(&scene);
    let refuse_checkpoints = "CREATE TRIGGER trouble BEFORE INSERT ON items \
        WHEN CAST(new.name AS TEXT) = 'checkpoint' BEGIN SELECT RAISE(ABORT, 'disk trouble'); END";
    store.execute_batch(refuse_checkpoints).unwrap();
    let serving = Serving::start(&scene);
    scene.run(&[]).exits(1).tells(&["disk trouble"]);

    let failure = serving.await_line("a worker failed");
    assert_has(&failure, json!({"level": "ERROR", "route": "items", "partition": "nl"}));
    store.execute_batch("DROP TRIGGER trouble").unwrap();
    assert_eq!(serving.await_line("the run ended")["state"], "succeeded");
    scene.assert_in_step();
}

#[test]
fn log_lines_name_route_partition_and_run_and_hold_no_secret() {
    const SECRET: &str = "s3cr3t-of-the-shop";
    let mut scene = Scene::new(Setup { shop: "auth: {type: bearer, token: '${secrets.KEY}'}", ..ODATA });
    scene.project.set_variable("ERPSYNC_LOG", "trace");
    scene.set_secret("KEY", SECRET);
    scene.stock(2);
    scene.products.refuse(&format!("not with {SECRET}"), |product| product["Code"] == code(1));
    let (serving, token) = (Serving::start(&scene), create_token(&scene, "none", "full"));
    let run = start_run(&serving, &token);

    assert_has(&serving.await_line("the run ended"), json!({"route": "items", "run": run, "state": "attention"}));
    for message in ["the read ended", "a record stays in the queue"] {
        assert_has(&serving.await_line(message), json!({"route": "items", "partition": "nl", "run": run}));
    }
    let log = serving.terminate().stderr;
    assert!(log.contains("not with") && !log.contains(SECRET) && !log.contains(&token), "{log}");
}
