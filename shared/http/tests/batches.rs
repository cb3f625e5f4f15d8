//! Concurrent writes to an `entity`, gathered into `$batch` requests.

use erpsync_core::connector::{Fault, Operation, RemoteError, TargetRecord};
use erpsync_sandbox::{self as sandbox, Etags};
use futures::FutureExt;
use futures::future::join_all;
use serde_json::{Value, json};

use super::entities::{Books, VERSIONS};
use super::support::*;

const MULTIPART: [(&str, &str); 1] = [("content-type", "multipart/mixed;boundary=\"b\"")];
const CREATED: &str = "201 Created\r\n\r\n{\"Id\":1}";

/// Has read the metadata, so that writes reach the batch in the order in which they are made.
async fn books(version: &str) -> Books {
    let books = Books::new(version, "match: Code, batch: {size: 4}").await;
    books.erp.odata(|options| options.etags = Etags::Required);
    assert_fails(books.write(Operation::Delete, json!(0), json!({})).await, Fault::NotFound, "404");
    books.erp.take_log();
    books
}

/// A null code is a bad record.
async fn create_all(books: &Books, codes: Value) -> Vec<Result<TargetRecord, RemoteError>> {
    join_all(codes.as_array().unwrap().iter().map(|code| books.create(json!({"Code": code})))).await
}

fn faults(outcomes: &[Result<TargetRecord, RemoteError>]) -> Vec<Option<(Fault, bool)>> {
    outcomes.iter().map(|outcome| outcome.as_ref().err().map(|error| (error.fault, error.may_have_applied))).collect()
}

/// How many records each request since the last call held. A request that is no batch counts as 0.
fn sizes(books: &Books) -> Vec<usize> {
    books.erp.take_log().iter().map(|exchange| exchange.request.body.matches("Content-ID").count()).collect()
}

fn answer(parts: &[&str]) -> String {
    let part = |part: &&str| format!("--b\r\nContent-Type: application/http\r\n\r\nHTTP/1.1 {part}\r\n");
    parts.iter().map(part).collect::<String>() + "--b--"
}

#[tokio::test]
async fn each_write_of_a_batch_gets_its_own_result() {
    for version in VERSIONS {
        let books = books(version).await;
        assert_eq!(books.target.capabilities().concurrency, 16);
        (7..9).for_each(|id| books.items.put(json!({"Id": id, "Code": "old"})));
        let outcomes = join_all([
            books.write(Operation::Update, json!(7), json!({"Code": "new\r\n--ä"})),
            books.write(Operation::Update, json!(9), json!({})),
            books.write(Operation::Delete, json!(8), json!({})),
            books.write(Operation::Create, Value::Null, json!({"Code": HOSTILE_KEY})),
        ])
        .await;
        assert_eq!(faults(&outcomes), [None, Some((Fault::NotFound, false)), None, None]);
        assert_eq!((outcomes[3].clone().unwrap().id, sizes(&books)), (Some(json!(1)), vec![4]));
        assert_eq!(books.items.rows(), [json!({"Id": 1, "Code": HOSTILE_KEY}), json!({"Id": 7, "Code": "new\r\n--ä"})]);
    }
}

#[tokio::test]
async fn no_batch_exceeds_its_size_and_the_last_one_need_not_be_full() {
    let books = books("v4").await;
    books.erp.odata(|options| options.no_content = true);
    for (code, outcome) in create_all(&books, (0..10).map(|code| code.to_string()).collect()).await.iter().enumerate() {
        assert_eq!(books.items.get(outcome.clone().unwrap().id).unwrap()["Code"], code.to_string());
    }
    let mut sizes = sizes(&books);
    sizes.sort_unstable();
    assert_eq!(sizes, [2, 4, 4]);
}

#[tokio::test]
async fn what_follows_an_error_is_sent_again_if_the_service_stopped_there() {
    for version in VERSIONS {
        let books = books(version).await;
        books.erp.odata(|options| options.batch_stops_at_error = true);
        let outcomes = create_all(&books, json!([null, "A", null, "B"])).await;
        let refused = Some((Fault::Refused, false));
        assert_eq!((faults(&outcomes), sizes(&books)), (vec![refused, None, refused, None], vec![4, 3, 0]));
        let error = assert_fails(outcomes[0].clone(), Fault::Refused, "/Items: 400 Bad Request: The property 'Code'");
        assert_eq!((error.answer.unwrap().status, books.items.rows().len()), (400, 2));
    }
}

#[tokio::test]
async fn a_lost_or_unreadable_answer_may_have_applied_to_every_record() {
    let whole = answer(&[CREATED; 2]);
    for (fault, expected) in [
        (sandbox::Fault::DropAfterApplying, Fault::Unclear),
        (sandbox::Fault::FailAfterApplying, Fault::Unclear),
        (sandbox::Fault::ShortBody, Fault::Malformed),
        (sandbox::Fault::html(), Fault::Malformed),
        (sandbox::Fault::reply(200, &MULTIPART, &answer(&[])), Fault::Malformed),
        (sandbox::Fault::reply(200, &MULTIPART, &answer(&[CREATED])), Fault::Malformed),
        (sandbox::Fault::reply(200, &MULTIPART, &answer(&[CREATED; 3])), Fault::Malformed),
        (sandbox::Fault::reply(200, &MULTIPART, &answer(&[CREATED, "fine\r\n\r\n"])), Fault::Malformed),
        (
            sandbox::Fault::reply(200, &MULTIPART, &whole.replace("http\r\n", "http\r\nContent-ID: 2\r\n")),
            Fault::Malformed,
        ),
    ] {
        let books = books("v4").await;
        books.erp.when(|_| true).once().then(fault);
        assert_eq!(faults(&create_all(&books, json!(["A", "B"])).await), [Some((expected, true)); 2]);
        assert_eq!(sizes(&books), [2]);
        // One of them may be what breaks a batch.
        assert_eq!(faults(&create_all(&books, json!(["A", "B"])).await), [None; 2]);
        assert_eq!(sizes(&books), [0, 0]);
    }
}

#[tokio::test]
async fn a_part_that_asks_for_a_wait_holds_back_the_rest_and_later_requests() {
    for status in ["429 Too Many Requests", "503 Service Unavailable"] {
        let books = books("v4").await;
        books.answer_next(
            "POST",
            200,
            &MULTIPART,
            &answer(&[CREATED, &format!("{status}\r\nRetry-After: 90\r\n\r\n")]),
        );
        let throttled = Some((Fault::Throttled { until: books.setup.after(90) }, false));
        assert_eq!(faults(&create_all(&books, json!(["A", "B", "C"])).await), [None, throttled, throttled]);
        assert_eq!(faults(&create_all(&books, json!(["B", "C"])).await), [throttled; 2]);
        assert_eq!(sizes(&books), [3]);
    }
    let books = books("v4").await;
    books.answer_next("POST", 200, &MULTIPART, &answer(&["503 Service Unavailable\r\n\r\n"]));
    let outcomes = create_all(&books, json!(["A", "B"])).await;
    assert_eq!(faults(&outcomes), [Some((Fault::Unreachable, true)), Some((Fault::Unreachable, false))]);
}

#[tokio::test]
async fn records_go_one_by_one_if_their_batch_is_refused_as_a_whole() {
    for status in [400, 404, 413] {
        let books = books("v4").await;
        books.answer_next("POST", status, &[], "");
        assert_eq!(faults(&create_all(&books, json!(["A", null])).await), [None, Some((Fault::Refused, false))]);
        assert_eq!(sizes(&books), [2, 0, 0]);
    }
}

#[tokio::test]
async fn a_caller_that_gives_up_holds_up_nobody() {
    let books = books("v4").await;
    assert!(books.create(json!({"Code": "never sent"})).now_or_never().is_none());
    let hang = books.erp.when(|_| true).once().then(sandbox::Fault::Hang);
    let leaves = async {
        tokio::select! {
            biased;
            _ = books.create(json!({"Code": "A"})) => panic!("the batch was to hang"),
            () = hang.arrived() => hang.release(),
        }
    };
    let ((), outcomes) = tokio::join!(biased; leaves, create_all(&books, json!(["B", "C"])));
    assert_eq!((faults(&outcomes), sizes(&books)), (vec![None; 2], vec![3]));
    assert_eq!(books.items.rows().iter().map(|row| &row["Code"]).collect::<Vec<_>>(), ["A", "B", "C"]);
}
