use std::time::Duration;

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use crate::support::stack::{Stack, sqs_batch};

#[tokio::test]
async fn unreadable_messages_go_to_the_dead_letter_queue_and_only_failed_ones_come_back() {
    let stack = Stack::start().await;
    stack.scheduler.invoke(json!({"route": "items"})).await.unwrap();
    let good = stack.next_message("Queue").unwrap();
    let unreadable = ["not JSON", r#"{"format":2,"job":{"run":"1"}}"#, r#"{"format":1,"job":{"dance":1}}"#];
    let failing = [r#"{"format":1,"job":{"run":"refused"}}"#, "unreadable, and refused as a dead letter"];
    stack.aws.services().refused.push("refused");

    let answer = stack.worker.invoke(sqs_batch(&[&unreadable[..], &failing, &[good.as_str()]].concat())).await.unwrap();
    assert_eq!(answer, json!({"batchItemFailures": [{"itemIdentifier": "3"}, {"itemIdentifier": "4"}]}));
    assert_eq!(stack.aws.services().messages["DeadLetters"], unreadable);
    stack.work_off().await;
    assert_eq!(stack.products.get("A-1"), Some(json!({"name": "Anvil"})));
}

#[tokio::test]
async fn each_invocation_logs_what_it_has_used() {
    let stack = Stack::start().await;
    stack.run("items").await;
    let usage = |output: String| -> Vec<Value> {
        let lines = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["message"] == "usage").collect()
    };

    // The run, its job and its alarm in one transaction, and then the audit entry.
    let started = usage(stack.scheduler.output()).pop().unwrap();
    assert_eq!((&started["write_units"], &started["messages_sent"]), (&json!(7), &json!(1)), "{started}");
    let turns = usage(stack.worker.output());
    assert!(turns.iter().all(|turn| turn["messages_deleted"] == 1 && turn["millis"].as_u64() > Some(0)));
    let read = turns.iter().find(|turn| turn["job"] == "read#items#nl").unwrap();
    assert!(read["object_puts"].as_u64() > Some(0), "{read}");
    assert_eq!(read["object_lists"], Value::Null, "a read of one slice knows its files");
    let outcomes: u64 = turns.iter().filter_map(|turn| turn["outcomes"].as_u64()).sum();
    assert_eq!(outcomes, stack.aws.services().events.len() as u64);
    assert!(usage(stack.api.output()).iter().any(|call| call["read_units"].as_u64() > Some(0)));
}

#[tokio::test]
async fn a_step_that_outlasts_the_invocation_is_named_and_its_message_comes_back() {
    let stack = Stack::start().await;
    stack.scheduler.invoke(json!({"route": "items"})).await.unwrap();
    stack.worker.invoke(sqs_batch(&[&stack.next_message("Queue").unwrap()])).await.unwrap();
    stack.erp.when(|_| true).then(Fault::Hang);

    let read = std::iter::from_fn(|| stack.next_message("Queue")).find(|body| body.contains("read")).unwrap();
    let read = sqs_batch(&[&read]);
    let answer = stack.worker.invoke_within(read, Duration::from_millis(600)).await.unwrap();
    assert_eq!(answer, json!({"batchItemFailures": [{"itemIdentifier": "0"}]}));
    let output = stack.worker.output();
    assert!(output.lines().any(|line| line.contains("outlasted") && line.contains("read#items#nl")), "{output}");
}
