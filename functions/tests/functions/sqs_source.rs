//! The `sqs` source through the real SDK, with the answers that no emulator gives.

use std::sync::Arc;
use std::time::Duration;

use erpsync_aws::Variables;
use erpsync_core::config::Config;
use erpsync_core::connector::{Connectors, Fault, Queue, QueueItem, RemoteError};
use erpsync_core::platform::SystemClock;
use erpsync_core::store::Db;
use erpsync_systems::Registry;

use crate::support::aws::Aws;
use crate::support::sqs::Refusal;

const ORDERS: &str = "eu-west-1/123456789012/orders";

fn config(aws: &Aws, path: &str) -> Config {
    let text = format!(
        "version: 1\nconnections: {{q: {{type: sqs, url: '{}/{path}'}}}}\n\
         routes: {{orders: {{source: {{connection: q, key: Id}}}}}}",
        aws.url
    );
    erpsync_config::check(erpsync_systems::SYSTEMS, "erpsync.yaml", &text, &mut |_| unreachable!()).unwrap().config
}

fn connectors(aws: &Aws, variables: Variables) -> impl Connectors {
    let secrets =
        erpsync_aws::Account::new(&aws.variables("Test")).unwrap().secrets("/erpsync/test/", Arc::new(SystemClock));
    let registry = Registry::new(Arc::new(secrets), Arc::new(SystemClock), Db::new(aws.table.clone(), 1));
    registry.with(erpsync_sqs::system(variables, Some(&format!("{}/123456789012/jobs", aws.url))))
}

async fn open(aws: &Aws, path: &str) -> Result<Arc<dyn Queue>, RemoteError> {
    connectors(aws, aws.variables("Test")).queue(&config(aws, path), "orders", "default").await
}

async fn start(path: &str, messages: usize) -> (Aws, Arc<dyn Queue>) {
    let aws = Aws::start().await;
    (0..messages).for_each(|number| aws.services().sqs.send(number));
    let queue = open(&aws, path).await.unwrap();
    (aws, queue)
}

fn contents(items: &[QueueItem]) -> Vec<&str> {
    items.iter().map(|item| str::from_utf8(&item.content).unwrap()).collect()
}

fn undeleted(aws: &Aws) -> Vec<String> {
    aws.services().sqs.hidden.values().map(|message| message.body.clone()).collect()
}

#[tokio::test]
async fn messages_come_in_order_ten_at_most_and_from_the_region_in_the_url() {
    let (aws, queue) = start(ORDERS, 14).await;
    let (first, second) = (queue.next(3).await.unwrap(), queue.next(usize::MAX).await.unwrap());
    assert_eq!((contents(&first), second.len()), (vec!["0", "1", "2"], 10));
    queue.acknowledge(&[first, second].concat()).await.unwrap();
    assert!(undeleted(&aws).is_empty());
    assert_eq!(contents(&queue.next(10).await.unwrap()), ["13"]);
    assert!(queue.next(10).await.unwrap().is_empty());
    assert!(aws.requests("ReceiveMessage")[0]["VisibilityTimeout"].as_u64().unwrap() >= 60);
    assert_eq!(Vec::from_iter(&aws.services().regions), ["eu-west-1"]);
}

#[tokio::test]
async fn an_expired_receipt_is_no_error_and_its_message_comes_again_as_itself() {
    let (aws, queue) = start(ORDERS, 0).await;
    (0..2).for_each(|_| aws.services().sqs.send("alike"));
    let first = queue.next(10).await.unwrap();
    aws.services().sqs.end_visibility_timeouts();
    queue.acknowledge(&first).await.unwrap();

    let again = queue.next(10).await.unwrap();
    assert_ne!(first[0].identity, first[1].identity);
    assert_eq!([again[0].identity, again[1].identity], [first[0].identity, first[1].identity]);
    assert_ne!(again[0].receipt, first[0].receipt);
}

#[tokio::test]
async fn entries_that_fail_despite_the_200_go_again_or_are_an_error() {
    let busy = Some(("InternalError", false));
    for (errors, fault, left, calls) in [
        (vec![None, busy, None], None, vec![], vec![3, 1]),
        (vec![None, busy, None, busy, busy], Some(Fault::Unclear), vec!["1"], vec![3, 1, 1]),
        (vec![busy, None, Some(("AccessDenied", true))], Some(Fault::Access), vec!["0", "2"], vec![3]),
    ] {
        let (aws, queue) = start(ORDERS, 3).await;
        aws.services().sqs.entry_errors = errors.into();
        let outcome = queue.acknowledge(&queue.next(10).await.unwrap()).await;
        assert_eq!(outcome.err().map(|error| error.fault), fault);
        assert_eq!(undeleted(&aws), left);
        let sizes =
            aws.requests("DeleteMessageBatch").into_iter().map(|call| call["Entries"].as_array().unwrap().len());
        assert_eq!(Vec::from_iter(sizes), calls);
    }
}

#[tokio::test]
async fn no_message_of_a_fifo_queue_is_deleted_before_an_older_one() {
    let (aws, queue) = start("123456789012/orders.fifo", 3).await;
    aws.services().sqs.entry_errors = [vec![None], vec![Some(("InternalError", false)); 3]].concat().into();
    queue.acknowledge(&queue.next(10).await.unwrap()).await.unwrap_err();
    assert_eq!(undeleted(&aws), ["1", "2"]);
}

#[tokio::test]
async fn a_steady_trickle_of_new_messages_ends_the_drain_but_a_backlog_does_not() {
    let (aws, queue) = start(ORDERS, 0).await;
    tokio::time::sleep(Duration::from_millis(2)).await;
    for (age_millis, sent, expected) in [(3_600_000, 1, 1), (0, 10, 10), (0, 1, 1), (0, 1, 0)] {
        (0..sent).for_each(|number| aws.services().sqs.send_aged(number, age_millis));
        assert_eq!(queue.next(10).await.unwrap().len(), expected);
    }
    assert_eq!(open(&aws, ORDERS).await.unwrap().next(10).await.unwrap().len(), 1);
}

#[tokio::test]
async fn each_refusal_names_the_queue_and_what_to_do() {
    let (aws, queue) = start(ORDERS, 1).await;
    let refuse = async |status, name, old_name| {
        aws.services().sqs.refusal = Some(Refusal { status, name, old_name, message: "what SQS said" });
        let error = queue.next(1).await.unwrap_err();
        assert!(error.message.starts_with("SQS queue `orders` of account 123456789012 in eu-west-1: "), "{error}");
        error
    };
    for (status, name, old_name, fault, expected) in [
        (400, "QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue", Fault::Access, "does not exist"),
        (403, "AccessDeniedException", "AccessDenied", Fault::Access, "`DrainedQueueArns`"),
        (400, "KmsAccessDenied", "KMS.AccessDeniedException", Fault::Access, "`kms:Decrypt`"),
        (403, "UnrecognizedClientException", "InvalidClientTokenId", Fault::Access, "credentials are wrong"),
        (404, "InvalidAddress", "InvalidAddress", Fault::Refused, "InvalidAddress: what SQS said"),
        (500, "InternalFailure", "InternalFailure", Fault::Unclear, "InternalFailure: what SQS said"),
    ] {
        let error = refuse(status, name, old_name).await;
        assert!(error.fault == fault && error.message.contains(expected), "{error:?}");
    }
    let throttled = refuse(403, "RequestThrottled", "RequestThrottled").await;
    assert!(matches!(throttled.fault, Fault::Throttled { .. }), "{throttled:?}");
    let missigned = refuse(403, "InvalidSignatureException", "SignatureDoesNotMatch").await;
    assert!(!missigned.message.contains("what SQS said"), "that message quotes the session token");
}

#[tokio::test]
async fn a_probe_takes_no_message_and_goes_to_the_endpoint_whatever_host_the_url_has() {
    let ((aws, _), other) = (start(ORDERS, 1).await, Aws::start().await);
    connectors(&aws, aws.variables("Test")).probe(&config(&other, ORDERS), "q", "default").await.unwrap();
    assert_eq!((aws.requests("GetQueueAttributes").len(), aws.services().sqs.visible.len()), (1, 1));
    assert!(other.services().accesses.is_empty());
}

#[tokio::test]
async fn the_job_queue_is_refused_under_each_of_its_names() {
    let aws = Aws::start().await;
    for path in ["123456789012/jobs", "123456789012/jobs/", "queue/us-east-1/123456789012/jobs"] {
        assert!(open(&aws, path).await.err().unwrap().message.contains("erpsync's own jobs"), "{path}");
    }
    for path in ["210987654321/jobs", "eu-west-1/123456789012/jobs"] {
        assert!(open(&aws, path).await.is_ok(), "{path}");
    }
}

#[tokio::test]
async fn missing_credentials_are_named() {
    let aws = Aws::start().await;
    let mut variables = aws.variables("Test");
    variables.0.remove("AWS_SECRET_ACCESS_KEY");
    let error = connectors(&aws, variables).probe(&config(&aws, ORDERS), "q", "default").await.unwrap_err();
    assert!(error.fault == Fault::Access && error.message.contains("AWS_SECRET_ACCESS_KEY is not set"), "{error}");
}
