use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use erpsync_core::connector::Fault;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::support::*;

const WHOLE: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n[]";
const CUT_OFF: &str = "HTTP/1.1 200 OK\r\ncontent-length: 20\r\n\r\n[]";
const DROP: &str = "";

/// Sends each request the next of `answers`, and hangs up after any but a whole one.
async fn raw_server(answers: &'static [&'static str]) -> (String, Arc<AtomicUsize>) {
    let (listener, url) = listen().await;
    let requests = Arc::new(AtomicUsize::new(0));
    let count = requests.clone();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            while stream.read(&mut [0; 4_096]).await.is_ok_and(|length| length > 0) {
                let answer = answers[count.fetch_add(1, Ordering::SeqCst).min(answers.len() - 1)];
                stream.write_all(answer.as_bytes()).await.unwrap();
                if answer != WHOLE {
                    break;
                }
            }
        }
    });
    (url, requests)
}

#[tokio::test]
async fn a_read_is_repeated_through_passing_failures() {
    let server = Server::start(|seen| reply([408, 429, 502, 200][seen.index], "[]")).await;
    let (url, requests) = raw_server(&[DROP, CUT_OFF, WHOLE]).await;
    let (refusing, dropping) = (Setup::plain(&server.url, ""), Setup::plain(&url, ""));
    tokio::try_join!(refusing.read(), dropping.read()).unwrap();
    assert_eq!((server.seen().len(), requests.load(Ordering::SeqCst)), (4, 3));
}

#[tokio::test]
async fn a_read_gives_up_after_four_tries() {
    let server = Server::always(500, "").await;
    let message = format!("GET {}/items: 500 Internal Server Error", server.url);
    assert!(!assert_fails(Setup::plain(&server.url, "").read().await, Fault::Unclear, &message).may_have_applied);
    assert_eq!(server.seen().len(), 4);
}

#[tokio::test]
async fn a_write_is_sent_once_and_its_status_says_whether_it_may_have_applied() {
    for (status, fault, may_have_applied) in [
        (303, Fault::Unclear, true),
        (400, Fault::Refused, false),
        (401, Fault::Access, false),
        (403, Fault::Unclear, false),
        (404, Fault::Refused, false),
        (408, Fault::Unclear, true),
        (500, Fault::Unclear, true),
        (503, Fault::Unreachable, true),
    ] {
        let server = Server::always(status, "").await;
        let error = assert_fails(Setup::plain(&server.url, "").upsert().await, fault, &status.to_string());
        assert_eq!((error.may_have_applied, server.seen().len()), (may_have_applied, 1), "{status}");
    }
}

#[tokio::test]
async fn a_write_that_was_declined_is_sent_again() {
    let server = Server::start(|seen| with_header(reply([429, 503, 200][seen.index], "{}"), "retry-after", "0")).await;
    Setup::plain(&server.url, "").upsert().await.unwrap();
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn a_write_on_a_reused_connection_that_drops_is_not_sent_again() {
    for (answers, cause) in [(&[WHOLE, DROP, WHOLE], "dropped"), (&[WHOLE, CUT_OFF, WHOLE], "cut off")] {
        let (url, requests) = raw_server(answers).await;
        let setup = Setup::plain(&url, "");
        setup.read().await.unwrap();
        assert!(assert_fails(setup.upsert().await, Fault::Unclear, cause).may_have_applied);
        assert_eq!(requests.load(Ordering::SeqCst), 2);
    }
}

#[tokio::test]
async fn a_write_that_times_out_may_have_applied_but_one_that_cannot_connect_has_not() {
    let (_silent, url) = listen().await;
    let mut setup = Setup::plain(&url, "");
    setup.config.connections.get_mut("system").unwrap().timeout = Duration::from_millis(500);
    assert!(assert_fails(setup.upsert().await, Fault::Unclear, "timed out").may_have_applied);

    let bound_but_not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    bound_but_not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let setup = Setup::plain(&format!("http://{}", bound_but_not_listening.local_addr().unwrap()), "");
    assert!(!assert_fails(setup.upsert().await, Fault::Unreachable, "cannot connect").may_have_applied);
}

#[tokio::test]
async fn a_reply_beyond_the_limit_is_refused() {
    let (url, requests) = raw_server(&["HTTP/1.1 200 OK\r\ncontent-length: 134217729\r\n\r\n["]).await;
    assert_fails(Setup::plain(&url, "").read().await, Fault::Malformed, "limit of 128 MiB");
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn an_error_shows_what_the_body_says() {
    for (body, shown) in [
        (json!({"error": {"code": -10, "message": {"value": "Locked"}}}).to_string(), "Request: Locked (code -10)"),
        (json!({"error": {"message": "No", "details": [{"message": "Name"}]}}).to_string(), "Request: No; Name"),
        ("<!DOCTYPE html>\n<h1>Oops".into(), "an HTML page: <!DOCTYPE html> <h1>Oops"),
        ("a\u{1b}[31m\0b".into(), "Request: a[31mb"),
        ("ä".repeat(5_000), "ä…"),
    ] {
        let setup = Setup::plain(&Server::always(400, &body).await.url, "");
        assert!(assert_fails(setup.read().await, Fault::Refused, shown).message.len() < 2_100);
    }
}
