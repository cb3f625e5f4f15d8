//! Whether rows that a complete read lacks are held at once, or go on to be confirmed.

use erpsync_replica::{Compared, Layer};

use super::braking::Allowance;
use super::checkpoint::Phase;
use super::confirm::{Confirming, STILL_GIVEN};
use super::{Reader, Stop};
use crate::brake::{ALWAYS_ALLOWED, is_above_share};
use crate::partition::HeldDeletes;

/// How often a source that cannot be read by key is read whole, for two passes to agree.
const MOST_PASSES: usize = 3;

pub(super) fn exceeds_guard(max_deletes: u32, absent: u64, rows_before: u64, rows_read: u64) -> bool {
    is_above_share(max_deletes, absent, rows_before) && (absent > ALWAYS_ALLOWED || rows_read == 0)
}

impl Reader<'_> {
    pub(super) async fn judge_absences(&mut self, compared: Compared) -> Result<(), Stop> {
        let Compared { changes, absent, read, deleted, .. } = compared;
        let by_key = deleted.min(self.progress.pass.absent_by_key);
        if !self.progress.request.allow_deletes
            && exceeds_guard(self.route.source.max_deletes, by_key, self.state.rows, 1)
        {
            let why = format!("{by_key} named records are missing, which is more than `max_deletes`");
            return if self.progress.request.only_keys {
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
        let (missing, before, approved) = (absent.rows(), self.state.rows, self.approved_among(&absent).await?);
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
            return self.checkpoint(Phase::Confirming(Confirming::new(changes, absent))).await;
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

    /// The held deletes, if this read has leave to let them go.
    pub(super) fn approved(&self) -> Option<&HeldDeletes> {
        self.state.held.as_ref().filter(|_| self.allowance() == Allowance::Held)
    }

    /// An approval covers the rows that were held. Those that have gone missing since face the guard.
    async fn approved_among(&self, absent: &Layer) -> Result<u64, Stop> {
        let Some(held) = self.approved().map(|held| held.rows.clone()) else { return Ok(0) };
        let in_both_counted_twice = held.rows() + absent.rows();
        let (mut scan, mut in_either) = (self.replica.scan(&[held, absent.clone()], None).await?, 0);
        while scan.next().await?.is_some() {
            in_either += 1;
        }
        Ok(in_both_counted_twice - in_either)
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
