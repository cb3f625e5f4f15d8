use erpsync_core::platform::{OutcomeEvent, OutcomeKind};
use erpsync_core::store::{Expect, ItemKey, Write};
use jiff::Timestamp;
use serde_json::json;

use crate::support::stack::{SECRET, Stack};
use crate::support::template::{properties, text};

#[tokio::test]
async fn the_rules_input_ticks_and_a_failure_is_an_error_of_the_function_that_the_alarm_watches() {
    let stack = Stack::start().await;
    let input = &properties("Scheduler")["Events"]["Tick"]["Properties"]["Input"];
    let tick = || stack.scheduler.invoke(serde_json::from_str(text(input)).unwrap());
    assert_eq!(tick().await.unwrap()["reminders"], 0);
    stack.aws.services().refused.push("alarms");
    assert_eq!(tick().await.unwrap_err()["errorType"], "Failed");
    for (alarm, metric) in [("SilentSchedulerAlarm", "Invocations"), ("FailingSchedulerAlarm", "Errors")] {
        let alarm = properties(alarm);
        assert_eq!([&alarm["Namespace"], &alarm["MetricName"]], ["AWS/Lambda", metric]);
        assert_eq!(alarm["Dimensions"], json!([{"Name": "FunctionName", "Value": {"!Ref": "Scheduler"}}]));
    }
    assert!(!stack.scheduler.output().contains("_aws"), "a metric of an idle stack is billed all month");
}

#[tokio::test]
async fn a_one_off_run_reaches_the_target_and_the_bus_and_logs_no_secret() {
    let stack = Stack::start().await;
    let run = stack.run("items").await;
    assert_eq!(run["type"], "full");
    assert_eq!(stack.products.get("A-1"), Some(json!({"name": "Anvil"})));
    let events = stack.aws.services().events.clone();
    assert_eq!(events.iter().map(|event| &event["DetailType"]).collect::<Vec<_>>(), ["version_ready", "run_ended"]);
    assert!(
        events.iter().all(|event| event["Source"] == "erpsync" && text(&event["Detail"]).contains(text(&run["run"])))
    );

    let alarm = properties("FailedRunsAlarm");
    assert_eq!(stack.worker.watched_by(alarm), 0);
    stack.run("missing").await;
    assert_eq!(stack.worker.watched_by(alarm), 1);

    let output = [&stack.scheduler, &stack.worker, &stack.api].map(|function| function.output()).concat();
    assert!(output.contains(text(&run["run"])));
    assert!(!output.contains(&stack.token) && !output.contains(SECRET));
}

#[tokio::test]
async fn a_mismatch_that_a_verification_finds_reaches_the_bus() {
    let stack = Stack::start().await;
    stack.run("items").await;
    stack.products.edit("A-1", json!({"name": "Edited"}));
    let run = stack.call("POST", "/routes/items/runs", json!({"action": "verify"})).await;
    stack.work_off().await;

    let events = stack.aws.services().events.split_off(2);
    assert_eq!(events.iter().map(|event| &event["DetailType"]).collect::<Vec<_>>(), ["target_mismatch", "run_ended"]);
    let detail: serde_json::Value = serde_json::from_str(text(&events[0]["Detail"])).unwrap();
    assert_eq!([&detail["route"], &detail["run"], &detail["differing"]], [&json!("items"), &run["run"], &json!(1)]);
    let found = stack.call("GET", "/routes/items/findings", json!({})).await;
    assert_eq!(found["items"][0]["fields"], json!([{"field": "name", "expected": "Anvil", "actual": "Edited"}]));
}

#[tokio::test]
async fn missed_events_reach_the_bus_and_are_counted() {
    let stack = Stack::start().await;
    let notice =
        OutcomeEvent { kind: OutcomeKind::EventsMissed, at: Timestamp::UNIX_EPOCH, detail: json!({"id": "1"}) };
    stack.db().commit(&[Write::put(ItemKey::new("notices", "0"), &notice, Expect::Absent)]).await.unwrap();
    stack.scheduler.invoke(json!({"tick": true})).await.unwrap();

    assert_eq!(stack.aws.services().events.last().unwrap()["DetailType"], "events_missed");
    let mut alarm = properties("FailedRunsAlarm").clone();
    alarm["MetricName"] = "EventsMissed".into();
    assert_eq!(stack.scheduler.watched_by(&alarm), 1);
}

#[tokio::test]
async fn other_payloads_are_told_what_is_wrong() {
    let stack = Stack::start().await;
    for (payload, expected) in [
        (json!({}), r#"send {"route":"items","type":"full"}"#),
        (json!(["route"]), "asks for nothing"),
        (json!({"tick": false}), "asks for nothing"),
        (json!({"route": "items", "type": "whole"}), "`incremental`, `drain`, `full`"),
        (json!({"route": "items", "partitions": "nl"}), "unknown field `partitions`"),
        (json!({"route": "itemz"}), "`itemz`"),
        (json!({"route": "items", "partition": "be"}), "`be`"),
        (json!({"token": {"name": "admin"}}), "there is a token `admin` already"),
    ] {
        let failure = stack.scheduler.invoke(payload).await.unwrap_err();
        assert!(text(&failure["errorMessage"]).contains(expected), "{failure}");
    }
    assert_eq!(stack.call("GET", "/runs", json!({})).await["items"], json!([]));
}
