//! Decides whether rows that a complete read lacks are held, fail the read, or go on to be confirmed as deletes.

use std::collections::BTreeSet;

use erpsync_replica::Compared;

use super::braking::Allowance;
use super::confirm::STILL_GIVEN;
use super::queueing::next_rows;
use super::{Reader, Stop};
use crate::base::{Layer, Result, Row};
use crate::records::{Confirming, HeldDeletes, Phase};
use crate::workers::approach::source_digest;
use crate::workers::brake::{ALWAYS_ALLOWED, is_above_share};
use crate::workers::target::Bindings;

/// How often a source that cannot be read by key is read in full, until two passes agree.
const MOST_PASSES: usize = 3;

pub(super) fn exceeds_guard(max_deletes: u32, absent: u64, rows_before: u64, rows_read: u64) -> bool {
    is_above_share(max_deletes, absent, rows_before) && (absent > ALWAYS_ALLOWED || rows_read == 0)
}

impl Reader<'_> {
    pub(super) async fn decide_absences(&mut self, compared: Compared) -> Result<(), Stop> {
        let Compared { changes, absent, read, deleted, .. } = compared;
        let by_key = deleted.min(self.progress.pass.absent_by_key);
        if !self.progress.request.allows_deletes()
            && exceeds_guard(self.route.source.max_deletes, by_key, self.state.rows, 1)
        {
            let why = format!("{by_key} named records are missing, which is more than `max_deletes`");
            return if self.progress.request.only_keys() {
                Err(Stop::BadRows(format!("{why}; if they are really gone, run again with --allow-deletes")))
            } else {
                Ok(self.copy_instead(why).await?)
            };
        }
        if absent.is_empty() {
            self.start_braking(vec![changes]);
            return Ok(());
        }
        self.refuse_new_keys(&absent).await?;
        let missing = absent.rows();
        let before = self.state.rows;
        let approved = self.approved_among(&absent).await?;
        let is_too_many = self.allowance() != Allowance::All
            && exceeds_guard(self.route.source.max_deletes, missing - approved, before.saturating_sub(approved), read);
        let still_given = (is_too_many || !self.confirms_by_key()?) && self.gives_some_of(&absent).await?;
        self.progress.pass.may_skip |= still_given;
        let (pass, earlier) = (&self.progress.pass, &self.progress.earlier_passes);
        // A row can be skipped only if the order changes during a pass, and then two passes differ.
        let passes_agree = earlier.last().is_some_and(|earlier| earlier.keys == pass.summary.keys);
        let why = if is_too_many && still_given {
            format!(
                "{missing} of {before} rows are missing from the list, but the source gives some by key. {STILL_GIVEN}"
            )
        } else if is_too_many {
            format!(
                "{missing} of {before} rows are missing from the source, which is more than `max_deletes`; \
                 if they are really gone, run again with --allow-deletes"
            )
        } else if !pass.may_skip || self.source()?.keys_per_read() > 0 || passes_agree {
            return self.checkpoint(Phase::Confirming(Confirming { changes, absent, ..Confirming::default() })).await;
        } else if earlier.len() + 1 < MOST_PASSES {
            return self.read_again().await;
        } else {
            format!(
                "{missing} rows were missing, but the source kept changing while it was paged, so they may have \
                 been skipped; add `source.get` so that each can be checked, or run in full when the source is quiet"
            )
        };
        self.progress.held = Some(HeldDeletes { rows: absent, why, still_given });
        self.start_braking(vec![changes]);
        Ok(())
    }

    /// The held deletes, if this read is allowed to carry them out.
    pub(super) fn approved(&self) -> Option<&HeldDeletes> {
        self.state.held.as_ref().filter(|_| self.allowance() == Allowance::Held)
    }

    /// How many absent rows are approved. An approval covers only the rows that were held, not those missing since.
    async fn approved_among(&self, absent: &Layer) -> Result<u64, Stop> {
        let Some(held) = self.approved().map(|held| held.rows.clone()) else { return Ok(0) };
        let in_both_counted_twice = held.rows() + absent.rows();
        let (mut scan, mut in_either) = (self.replica.scan(&[held, absent.clone()], None).await?, 0);
        while scan.next().await?.is_some() {
            in_either += 1;
        }
        Ok(in_both_counted_twice - in_either)
    }

    /// Fails the read, before anything is published, if changed keys would make a target create every record again.
    async fn refuse_new_keys(&self, absent: &Layer) -> Result<(), Stop> {
        if self.progress.counts.inserted == 0 || self.state.source == Some(source_digest(self.config, self.route)) {
            return Ok(());
        }
        let mut scan = self.runtime.replica.scan(std::slice::from_ref(absent), None).await?;
        // The stored rows lack a key field that is new. If some keys stay, it has only been renamed.
        let none_stays = absent.rows() == self.state.rows;
        let has_other_key = |row: &Row| self.key_of(row.json()).map_or(none_stays, |key| key != row.key());
        if !next_rows(&mut scan).await?.is_some_and(|rows| rows.iter().any(has_other_key)) {
            return Ok(());
        }
        let Some(doubling) = self.route_that_would_double().await? else { return Ok(()) };
        let route = self.place.route;
        let otherwise = if doubling == route {
            " If it can have none, add --baseline to that run, while the source gets no new rows."
        } else {
            ""
        };
        Err(Stop::BadRows(format!(
            "`source.key` has changed, and route `{doubling}` has no `find` or `match`, so it would create every \
             record again. Nothing was stored or sent. Change the key back, and run. To change it after that, pause \
             the route, give `{doubling}` a `find` or `match` along with the new key, and run \
             `erpsync link reset {doubling} --force` and `erpsync run {route} --allow-deletes`.{otherwise}"
        )))
    }

    /// This route, or one that it dispatches to, whose target has links and no way to find its records.
    async fn route_that_would_double(&self) -> Result<Option<String>> {
        let mut open = vec![(self.place.route.to_owned(), self.place.partition.to_owned())];
        let mut seen = BTreeSet::new();
        while let Some((name, partition)) = open.pop() {
            if Bindings::new(self.runtime, self.config, &name).await?.depends_on_links(&partition).await? {
                return Ok(Some(name));
            }
            for receiver in self.config.routes[&name].dispatches_to() {
                let theirs = self.config.partition_in(&self.config.routes[&receiver], &partition).to_owned();
                if seen.insert(receiver.clone()) {
                    open.push((receiver, theirs));
                }
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use erpsync_core::config::Source as SourceConfig;

    use super::*;

    #[test]
    fn the_guard_holds_a_large_share_of_more_than_ten_rows_or_an_empty_read() {
        let default = 2000;
        assert!(!exceeds_guard(default, 20, 100, 80));
        assert!(exceeds_guard(default, 21, 100, 79));
        assert!(!exceeds_guard(default, 10, 12, 2));
        assert!(exceeds_guard(default, 3, 3, 0));
        assert!(!exceeds_guard(SourceConfig::ALL_DELETES, 100, 100, 0));
    }
}
