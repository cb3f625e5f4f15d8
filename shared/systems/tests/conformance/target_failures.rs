//! What every target does when its system refuses or fails.

use erpsync_core::connector::Fault;
use erpsync_sandbox::Fault as Mishap;
use futures::future::join_all;
use serde_json::Value;

use super::rig::{HOUR, error_of};
use super::target::{Start, Writer};

/// With a record written, and its id. So the login is done, and what a connector learns first is learned.
async fn with_a_record(start: Start) -> (Writer, Value, Value) {
    let writer = Writer::new(start()).await;
    let record = writer.record("FIRST", "first");
    let id = writer.create(&record).await.unwrap();
    (writer, record, id)
}

pub(crate) async fn a_refused_record_keeps_the_answer_and_has_not_applied(start: Start) {
    let (writer, first, id) = with_a_record(start).await;
    let (field, value, reason) = writer.refused.clone();
    let [mut new, mut changed] = [writer.record("BAD", "new"), writer.record("FIRST", "changed")];
    (new[field], changed[field]) = (value.clone(), value);
    for outcome in [writer.create(&new).await.map(drop), writer.update(&changed, &id).await] {
        let error = error_of(outcome, "a bad record");
        assert!(error.fault == Fault::Refused && !error.may_have_applied, "{error:?}");
        let answer = error.answer.as_ref().unwrap_or_else(|| panic!("{error:?} lacks the answer"));
        assert!((400..500).contains(&answer.status), "{error:?}");
        assert!(answer.body.contains(reason) && error.message.contains(reason), "{error:?} lacks `{reason}`");
    }
    let next = writer.record("NEXT", "next");
    writer.create(&next).await.unwrap();
    writer.assert_holds(&[&first, &next]);
}

pub(crate) async fn a_write_whose_answer_is_lost_is_sent_once_and_found_again(start: Start) {
    for mishap in [Mishap::DropAfterApplying, Mishap::FailAfterApplying, Mishap::BrokenTransfer] {
        let (writer, first, _) = with_a_record(start).await;
        let (record, script) = (writer.record("LOST", "new"), writer.strike_writes(mishap));
        let error = error_of(writer.create(&record).await, "a lost answer");
        assert!(error.may_have_applied && error.fault == Fault::Unclear, "{error:?}");
        assert_eq!(script.hits(), 1);
        writer.assert_holds(&[&first, &record]);
        script.clear();
        let id = writer.id_of(&record).await;
        writer.assert_finds(&record, &[&id]).await;
        let changed = writer.record("LOST", "changed");
        writer.update(&changed, &id).await.unwrap();
        writer.assert_holds(&[&first, &changed]);
    }
}

pub(crate) async fn an_outage_is_not_the_fault_of_the_record(start: Start) {
    let (writer, first, id) = with_a_record(start).await;
    let record = writer.record("NEXT", "next");
    writer.strike_writes(Mishap::status(503));
    for outcome in [writer.create(&record).await.map(drop), writer.delete(&first, &id).await] {
        let error = error_of(outcome, "a 503");
        assert_eq!(error.fault, Fault::Unreachable, "{error:?}");
    }
    for status in [503, 429] {
        writer.server().clear_faults();
        let script = writer.strike_writes(Mishap::retry_after(status, HOUR.into()));
        let (error, until) = (error_of(writer.create(&record).await, "a wait"), writer.setup.after(HOUR.into()));
        assert!(error.fault == Fault::Throttled { until } && !error.may_have_applied, "{error:?}");
        assert_eq!(script.hits(), 1);
        writer.pass(HOUR);
    }
    writer.server().clear_faults();
    writer.create(&record).await.unwrap();
    writer.assert_holds(&[&first, &record]);
}

/// Side by side, since some are retried after a pause.
pub(crate) async fn a_broken_answer_is_neither_a_success_nor_an_absence(start: Start) {
    let fails = |(cause, mishap): (&'static str, Mishap)| async move {
        let (writer, first, id) = with_a_record(start).await;
        writer.strike_records(mishap);
        let new = writer.record("NEXT", "next");
        let (found, created, updated, deleted) = tokio::join!(
            writer.find(&first),
            writer.create(&new),
            writer.update(&first, &id),
            writer.delete(&first, &id)
        );
        for outcome in [found.map(drop), created.map(drop), updated, deleted] {
            let error = error_of(outcome, cause);
            assert_ne!(error.fault, Fault::NotFound, "{cause}: {error:?}");
        }
    };
    let mishaps = [
        ("a 500", Mishap::status(500)),
        ("an HTML page", Mishap::html()),
        ("a 200 with an error", Mishap::error_in_200()),
    ];
    join_all(mishaps.map(fails)).await;
}

pub(crate) async fn wrong_credentials_need_a_person(start: Start) {
    let mut writer = Writer::new(start()).await;
    writer.rig.spoil_secrets().await;
    let error = error_of(writer.create(&writer.record("A", "new")).await, "a wrong secret");
    assert!(error.fault == Fault::Access && !error.may_have_applied, "{error:?}");
    writer.assert_hides_secrets(&error);
    writer.assert_holds(&[]);
}

pub(crate) async fn no_secret_is_in_an_error(start: Start) {
    let (writer, first, id) = with_a_record(start).await;
    writer.echo_secrets();
    let created = writer.create(&writer.record("NEXT", "next")).await.map(drop);
    for outcome in [created, writer.update(&first, &id).await, writer.delete(&first, &id).await] {
        let error = error_of(outcome, "a 422");
        assert!(error.message.contains("Cannot handle"), "{error:?}");
        writer.assert_hides_secrets(&error);
    }
    writer.assert_hides_secrets(&error_of(writer.find(&first).await, "a 422"));
}
