//! The queue, the bus and the secrets, through the real SDK.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use erpsync_aws::{Account, decode_message};
use erpsync_core::job::JobId;
use erpsync_core::platform::{Clock, JobQueue, OutcomeEvent, OutcomeKind, OutcomePublisher, Secrets, SystemClock};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::aws::Aws;
use crate::support::template::text;

async fn start() -> (Aws, Account) {
    let aws = Aws::start().await;
    let account = Account::new(&aws.variables("Test")).unwrap();
    (aws, account)
}

fn notice(detail: Value) -> OutcomeEvent {
    OutcomeEvent { kind: OutcomeKind::EntryParked, at: Timestamp::UNIX_EPOCH, detail }
}

fn details(aws: &Aws) -> Vec<Value> {
    aws.services().events.iter().map(|event| serde_json::from_str(text(&event["Detail"])).unwrap()).collect()
}

#[tokio::test]
async fn without_credentials_no_other_provider_is_tried() {
    let mut variables = Aws::start().await.variables("Test");
    variables.0.insert("AWS_ACCESS_KEY_ID".into(), String::new());
    assert_eq!(Account::new(&variables).err().unwrap().0, "the environment variable AWS_ACCESS_KEY_ID is not set");
}

#[tokio::test]
async fn a_message_never_comes_early_and_holds_only_what_sqs_takes() {
    let (aws, account) = start().await;
    let job = JobId::Read { route: "items".into(), partition: "Ä\u{1}\u{ffff}".into() };
    for millis in [0, 1, 1000, 1001, 2_000_000] {
        account.queue("Queue").send(&job, Duration::from_millis(millis)).await.unwrap();
    }
    let sent = aws.requests("SendMessage");
    assert_eq!(sent.iter().map(|request| &request["DelaySeconds"]).collect::<Vec<_>>(), [0, 1, 1, 2, 900]);
    let body = text(&sent[0]["MessageBody"]);
    assert_eq!(body, r#"{"format":1,"job":{"read":{"route":"items","partition":"Ä\u0001\uffff"}}}"#);
    assert_eq!(decode_message(body).unwrap(), job);
}

#[tokio::test]
async fn events_go_ten_to_a_call_and_only_failed_entries_go_again() {
    let (aws, account) = start().await;
    aws.services().entry_errors = [None, Some("ThrottlingException"), None, Some("InternalFailure")].into();
    let notices: Vec<OutcomeEvent> = (0..12).map(|id| notice(json!({"id": id}))).collect();
    account.event_bus("Bus").publish(&notices).await.unwrap();
    let sizes = aws.requests("PutEvents").into_iter().map(|request| request["Entries"].as_array().unwrap().len());
    assert_eq!(sizes.collect::<Vec<_>>(), [10, 2, 2]);
    let ids: Vec<Value> = details(&aws).into_iter().map(|detail| detail["id"].clone()).collect();
    assert_eq!(ids, [0, 2, 4, 5, 6, 7, 8, 9, 1, 3, 10, 11]);
}

#[tokio::test]
async fn an_entry_that_is_not_taken_is_an_error_despite_the_200() {
    let (aws, account) = start().await;
    for (errors, expected) in [
        (vec![None, Some("AccessDeniedException")], "refused with AccessDeniedException"),
        ([vec![None], vec![Some("InternalFailure"); 3]].concat(), "not taken in 3 tries"),
    ] {
        aws.services().entry_errors = errors.into();
        let error = account.event_bus("Bus").publish(&[notice(json!({})), notice(json!({}))]).await.unwrap_err();
        assert!(error.0.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn an_event_that_is_too_large_loses_its_long_fields() {
    let (aws, account) = start().await;
    account.event_bus("Bus").publish(&[notice(json!({"id": "1", "error": "é".repeat(200_000)}))]).await.unwrap();
    assert_eq!(details(&aws), [json!({"id": "1", "error": null, "truncated": true})]);
}

/// A clock that jumps while the process sees no time pass, as the wall clock does while Lambda has frozen it.
struct WallClock(Mutex<Timestamp>);

impl WallClock {
    fn advance(&self, seconds: u64) {
        *self.0.lock().unwrap() += Duration::from_secs(seconds);
    }
}

impl Clock for WallClock {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }
}

#[tokio::test]
async fn secrets_are_encrypted_and_an_absence_is_forgotten_sooner_than_a_value() {
    let (aws, account) = start().await;
    let clock = Arc::new(WallClock(Mutex::new(Timestamp::UNIX_EPOCH)));
    let [reader, writer] = ["/erpsync/test/", "/erpsync/test"].map(|path| account.secrets(path, clock.clone()));
    writer.set("KNOWN", "first").await.unwrap();
    let put = json!({"Name": "/erpsync/test/KNOWN", "Value": "first", "Type": "SecureString", "Overwrite": true});
    assert_eq!(aws.requests("PutParameter"), [put]);

    let (known, again) = tokio::join!(reader.get("KNOWN"), reader.get("KNOWN"));
    assert_eq!([known.unwrap().unwrap(), again.unwrap().unwrap()], ["first"; 2]);
    assert_eq!(reader.get("LATE").await.unwrap(), None);
    writer.set("LATE", "late").await.unwrap();
    writer.set("KNOWN", "second").await.unwrap();
    clock.advance(2);
    assert_eq!(reader.get("LATE").await.unwrap().unwrap(), "late");
    assert_eq!(reader.get("KNOWN").await.unwrap().unwrap(), "first");
    assert_eq!(aws.requests("GetParameter").len(), 3);
    clock.advance(10);
    assert_eq!(reader.get("KNOWN").await.unwrap().unwrap(), "second");

    reader.set("KNOWN", "third").await.unwrap();
    assert_eq!(reader.get("KNOWN").await.unwrap().unwrap(), "third");
}

#[tokio::test]
async fn a_refused_secret_is_not_quoted() {
    let (aws, account) = start().await;
    aws.services().refused.push("hunter2");
    for (name, value, expected) in [
        ("KEY", "hunter2".to_owned(), "ValidationException"),
        ("KEY", "a{{hunter2}}".to_owned(), "`{{` followed by `}}`"),
        ("KEY", "hunter2".repeat(600), "1 to 4096 bytes"),
        ("KEY=hunter2", "value".to_owned(), "letters, digits"),
        ("../hunter2", "value".to_owned(), "letters, digits"),
    ] {
        let error = account.secrets("/erpsync/test/", Arc::new(SystemClock)).set(name, &value).await.unwrap_err().0;
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}
