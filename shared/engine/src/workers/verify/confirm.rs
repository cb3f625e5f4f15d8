//! Decides on the records that the listing does not show as mapped, by reading each again along with its row.

use bytes::Bytes;
use futures::future::join_all;

use super::expected::Expected;
use super::progress::Pile;
use super::{Interruption, Verifier};
use crate::base::{Fault, Key, Outgoing, RemoteError, Result, Value};
use crate::records::{Finding, RecordState, differences};

/// If this many reads fail together and none succeeds, the fault is the target's and not the records'.
const FAILURES_OF_OUTAGE: usize = 8;

/// A record's row in the target, `None` if there is none, or why that is unknown.
type Fetched = Result<Option<Bytes>, RemoteError>;

impl Verifier<'_, '_> {
    /// What is wrong with each record, or `None` if it matches. Each has a payload and an id.
    pub(super) async fn confirm(&self, suspects: &[&Expected]) -> Result<Vec<Option<Finding>>, Interruption> {
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let fetched = self.fetch(suspects).await?;
        let mut findings: Vec<_> = suspects.iter().zip(fetched).map(|(it, held)| self.judge(it, held)).collect();
        // The source or a delivery may have moved on since the row was mapped.
        let mismatched = findings.iter().flatten().filter(|finding| finding.is_mismatch());
        let mut keys: Vec<Key> = mismatched.filter_map(|finding| finding.key.clone()).collect();
        keys.sort();
        let present = if keys.is_empty() { Vec::new() } else { self.subject.of_keys(&keys).await? };
        for (before, finding) in suspects.iter().zip(&mut findings) {
            let Some((now, finding)) = present.iter().find(|now| now.key == before.key).zip(finding.as_mut()) else {
                continue;
            };
            let has_moved_on = (now.delivery, &now.payload) != (before.delivery, &before.payload)
                || (!self.reader.gets() && now.is_delivered_since(self.sheet.progress.listed_at));
            finding.state = now.waits.or(has_moved_on.then_some(RecordState::Queued)).unwrap_or(finding.state);
            finding.error = now.error.clone();
            if finding.is_mismatch()
                && let Some(id) = self.subject.found_elsewhere(before, finding).await
            {
                finding.error =
                    Some(format!("`find` matches the record {id} instead; `link set` links the row to that"));
                // As after a restore, the linked id may be another record's, which a repair would overwrite.
                if finding.state == RecordState::Differing {
                    finding.state = RecordState::Unknown;
                }
            }
        }
        Ok(findings)
    }

    fn judge(&self, expected: &Expected, held: Fetched) -> Option<Finding> {
        let payload = expected.payload.as_ref()?;
        let shown = |row: Bytes| {
            self.reader.as_payload(&serde_json::from_slice::<Value>(&row).map_err(|error| error.to_string())?, payload)
        };
        let finding = match held.map_err(|error| error.message).and_then(|row| row.map(shown).transpose()) {
            Ok(None) => expected.finding(RecordState::Missing),
            Ok(Some(shown)) => {
                let fields = Some(differences(payload, &shown)).filter(|fields| !fields.is_empty())?;
                Finding { fields, ..expected.finding(RecordState::Differing) }
            }
            Err(error) => Finding { error: Some(error), ..expected.finding(RecordState::Unknown) },
        };
        Some(Finding { state: expected.waits.unwrap_or(finding.state), ..finding })
    }

    async fn fetch(&self, suspects: &[&Expected]) -> Result<Vec<Fetched>, Interruption> {
        if !self.reader.gets() {
            let ids = suspects.iter().map(|it| self.subject.sort_key(it.id.as_ref().unwrap_or(&Value::Null), None));
            let rows = self.slice.runtime.replica.find(&self.sheet.layers(Pile::Listed), &Vec::from_iter(ids)).await?;
            let mut fetched = Vec::new();
            for (expected, row) in suspects.iter().zip(rows) {
                // If the list only hides the record, creating it again would overwrite its `create_only` fields.
                fetched.push(if row.is_none() && expected.whole.is_some() {
                    self.reader.peek(expected.outgoing()).await.map(|held| held.map(|held| held.row))
                } else {
                    Ok(row.map(|row| Bytes::copy_from_slice(row.json())))
                });
            }
            return Ok(fetched);
        }
        let mut fetched = self.get_all(suspects).await?;
        let absent = Vec::from_iter((0..suspects.len()).filter(|&at| matches!(fetched[at], Ok(None))));
        let Some((target, &first)) = self.subject.target.as_ref().zip(absent.first()) else { return Ok(fetched) };
        if target.proves_absence() {
            return Ok(fetched);
        }
        // A proxy answers 404 too. So the API must be seen to work, and then give the same answer again.
        let present = suspects.iter().zip(&fetched).filter(|(_, held)| matches!(held, Ok(Some(_))));
        let present: Vec<Outgoing<'_>> = present.map(|(expected, _)| expected.outgoing()).take(2).collect();
        let again = if target.is_working(suspects[first].outgoing(), &present).await.map_err(Interruption::Target)? {
            self.get_all(&Vec::from_iter(absent.iter().map(|&at| suspects[at]))).await?
        } else {
            let doubt = "the target says that it has no such record, but no other request showed that its API works";
            vec![Err(RemoteError::new(Fault::Unclear, doubt)); absent.len()]
        };
        absent.into_iter().zip(again).for_each(|(at, held)| fetched[at] = held);
        Ok(fetched)
    }

    async fn get_all(&self, records: &[&Expected]) -> Result<Vec<Fetched>, Interruption> {
        let answers = join_all(records.iter().map(|expected| self.reader.get(expected.outgoing()))).await;
        let errors = || answers.iter().filter_map(|answer| answer.as_ref().err());
        let is_outage = errors().count() == answers.len() && answers.len() >= FAILURES_OF_OUTAGE;
        if let Some(error) =
            errors().find(|error| !error.fault.may_concern_one_record() || (is_outage && error.fault == Fault::Unclear))
        {
            return Err(Interruption::Target(error.clone()));
        }
        Ok(answers.into_iter().map(|answer| Ok(answer?.map(|held| held.row))).collect())
    }
}
