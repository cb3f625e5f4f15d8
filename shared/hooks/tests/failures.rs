use std::io;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use erpsync_core::job::{JobId, JobUpdate};
use erpsync_core::store::Db;

use super::site::{EVENT, Site, TOKEN};

#[tokio::test]
async fn only_a_connection_with_a_webhook_is_found() {
    let site = Site::with_token("", "").await;
    for path in ["/hooks/shop", "/hooks/other", "/hooks/erp/more", "/healthz"] {
        assert_eq!(site.post(&format!("{path}?token={TOKEN}"), &[], EVENT).await.0, 404, "{path}");
    }
}

#[tokio::test]
async fn a_missing_or_unusable_secret_lets_nobody_in() {
    let site = Site::new("scheme: standard", "", "").await;
    for secret in [None, Some(""), Some(" "), Some("whsec_"), Some("whsec_?")] {
        *site.world.secret.lock().unwrap() = secret.map(Into::into);
        assert_eq!(site.send(EVENT).await.0, 503, "{secret:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_asks_the_sender_to_try_again() {
    let site = Site::with_token("", "").await;
    site.world.store_is_down.store(true, Ordering::Relaxed);
    let (status, answer) = site.send(EVENT).await;
    assert!(status == 503 && !answer.contains("table-7"), "{status} {answer}");
    site.world.store_is_down.store(false, Ordering::Relaxed);
    assert_eq!(site.send(EVENT).await.0, 202);
}

#[tokio::test]
async fn events_are_stored_and_asked_for_even_if_no_message_can_be_sent() {
    let site = Site::with_token("", "").await;
    site.world.queue_is_down.store(true, Ordering::Relaxed);
    assert_eq!(site.send(EVENT).await.0, 202);
    assert_eq!(site.take_events().await.len(), 1);
    let update = JobUpdate::read(&Db::new(site.world.clone(), 3), &JobId::Events("erp".into())).await.unwrap();
    assert!(update.job.pending.is_some());
}

#[tokio::test]
async fn refusals_are_logged_without_secrets() {
    static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    struct Log;
    impl io::Write for Log {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            LOG.lock().unwrap().write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    // For the whole process: with one for this thread alone, other tests could switch its lines off.
    tracing_subscriber::fmt().with_writer(|| Log).init();

    let site = Site::with_token("", "").await;
    site.post("/hooks/erp?token=hunter2", &[("authorization", "Bearer hunter2")], EVENT).await;
    site.post("/hooks/hunter2", &[], EVENT).await;
    site.send("hunter2").await;
    let log = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    for cause in ["the token does not match", "no active connection", "the body is not JSON"] {
        assert!(log.contains(cause), "{cause}: {log}");
    }
    assert!(!log.contains("hunter2"), "{log}");
}
