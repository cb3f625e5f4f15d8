//! What every source does when its system fails.

use erpsync_core::connector::Fault;
use erpsync_sandbox::Fault as Mishap;
use futures::future::join_all;

use super::rig::{HOUR, error_of};
use super::source::{Reader, Start, sorted};

/// Side by side, since some are retried after a pause.
pub(crate) async fn a_failed_read_is_an_error_and_never_an_empty_page(start: Start) {
    let mishaps = [
        ("a 500", Mishap::status(500)),
        ("an HTML page", Mishap::html()),
        ("a 200 with an error", Mishap::error_in_200()),
        ("a 200 without a body", Mishap::reply(200, &[], "")),
        ("half of a body", Mishap::ShortBody),
        ("a broken transfer", Mishap::BrokenTransfer),
    ];
    join_all(mishaps.map(|(cause, mishap)| fails_and_recovers(start, cause, mishap))).await;
}

async fn fails_and_recovers(start: Start, cause: &str, mishap: Mishap) {
    let reader = Reader::new(start()).await;
    let (keys, source) = (reader.fill(), reader.source().await);
    let pages = reader.read(None).await;
    let cursor = pages[1].next.as_ref().unwrap();
    let script = reader.strike_records(mishap);
    let (first, later, by_key) =
        tokio::join!(source.read_page(None, None), source.read_page(None, Some(cursor)), source.read_keys(&keys[..1]));
    for error in [error_of(first, cause), error_of(later, cause)] {
        assert!(matches!(error.fault, Fault::Unclear | Fault::Malformed | Fault::Unreachable), "{cause}: {error:?}");
        assert!(error.message.contains("GET http://127.0.0.1") && !error.may_have_applied, "{cause}: {error:?}");
    }
    assert_eq!(error_of(by_key, cause).fault == Fault::Refused, !reader.reads_keys, "{cause}");
    script.clear();
    assert_eq!(source.read_page(None, Some(cursor)).await.unwrap().rows, pages[2].rows, "after {cause}");
}

pub(crate) async fn a_429_is_throttled_until_the_stated_time(start: Start) {
    let reader = Reader::new(start()).await;
    let keys = reader.fill();
    let script = reader.strike_records(Mishap::retry_after(429, HOUR.into()));
    let until = reader.setup.after(HOUR.into());
    for _ in 0..2 {
        let error = error_of(reader.source().await.read_page(None, None).await, "a 429");
        assert_eq!(error.fault, Fault::Throttled { until }, "{error:?}");
    }
    assert_eq!(script.hits(), 1);
    script.clear();
    reader.pass(HOUR);
    assert_eq!(sorted(&reader.keys_in(&reader.read(None).await)), sorted(&keys));
}

pub(crate) async fn wrong_credentials_need_a_person(start: Start) {
    let mut reader = Reader::new(start()).await;
    let key = reader.add("A");
    reader.rig.spoil_secrets().await;
    let source = reader.source().await;
    let listed = error_of(source.read_page(None, None).await, "a wrong secret");
    assert_eq!(listed.fault, Fault::Access, "{listed:?}");
    let by_key = error_of(source.read_keys(&[key]).await, "a wrong secret");
    assert_eq!(by_key.fault, if reader.reads_keys { Fault::Access } else { Fault::Refused }, "{by_key:?}");
    reader.assert_hides_secrets(&(listed, by_key));
}

pub(crate) async fn no_secret_is_in_a_page_or_an_error(start: Start) {
    let reader = Reader::new(start()).await;
    let keys = reader.fill();
    let pages = reader.read(None).await;
    reader.assert_hides_secrets(&pages);
    reader.echo_secrets();
    // This one fails at its login, if the system has one.
    let newcomer = Reader::new(start()).await;
    newcomer.echo_secrets();
    for (reader, cursor) in [(&reader, pages[0].next.as_ref()), (&newcomer, None)] {
        let source = reader.source().await;
        let error = error_of(source.read_page(None, cursor).await, "a 422");
        assert!(error.message.contains("Cannot handle"), "{error:?}");
        reader.assert_hides_secrets(&(error, error_of(source.read_keys(&keys[..1]).await, "a 422")));
    }
}
