//! A verification's checkpoint, and the sorted files that it collects rows in.

use erpsync_core::job::VerifyRequest;
use erpsync_replica::{Folder, Merge, Replica, StepResult, spills_to_merge};

use super::Interruption;
use crate::base::{Deserialize, Key, Layer, Result, Row, RowBatch, Serialize, Timestamp, Value, Write};
use crate::records::{Finding, LayerStack, PartitionRef, Report, VerifyCounts, checkpoint_key};
use crate::runtime::{Slice, SliceEnd, checkpoint_interval};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    /// Reads the target's pages. With `rechecks`, for a second time, to see what repairs have done.
    Listing {
        cursor: Option<Value>,
        rechecks: bool,
    },
    /// Maps the rows in key order. Without a listing to compare them with, each is read by itself.
    Mapping {
        after: Option<Key>,
    },
    /// Walks the listing and the mapped rows in the order of their ids.
    Comparing {
        after: Option<Key>,
    },
    /// Queues the mismatches, or writes them to the table.
    Repairing {
        after: Option<Key>,
    },
    /// Waits until each has had its turn in the queue.
    Delivering {
        after: Option<Key>,
        since: Timestamp,
    },
    Rechecking {
        after: Option<Key>,
    },
    /// The report is final, and unused files are being removed.
    Ended,
}

impl Step {
    pub(super) fn is_first_reading(&self) -> bool {
        matches!(self, Self::Listing { rechecks: false, .. } | Self::Mapping { .. } | Self::Comparing { .. })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Pile {
    Listed,
    Mapped,
    Findings,
    Extras,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    /// That of the request which it serves.
    pub sequence: u64,
    pub report: Report,
    pub step: Step,
    /// By [`Pile`].
    pub piles: [LayerStack; 4],
    /// How many times in a row it had to wait without getting further.
    pub failures: u32,
    /// When the listing began, and how many records it had.
    pub listed_at: Timestamp,
    pub listed: u64,
    /// Records that the listing lacked, and that the target gave when they were read by themselves.
    pub unlisted: u64,
}

impl Progress {
    pub(super) fn new(sequence: u64, request: VerifyRequest, started_at: Timestamp) -> Self {
        let report = Report {
            first_sequence: sequence,
            request,
            started_at,
            ended_at: None,
            counts: VerifyCounts::default(),
            findings: Vec::new(),
            extras: Vec::new(),
            notes: Vec::new(),
            error: None,
        };
        let step = Step::Listing { cursor: None, rechecks: false };
        Self {
            sequence,
            report,
            step,
            piles: Default::default(),
            failures: 0,
            listed_at: started_at,
            listed: 0,
            unlisted: 0,
        }
    }

    pub(super) fn note(&mut self, note: String) {
        if !self.report.notes.contains(&note) {
            self.report.notes.push(note);
        }
    }
}

/// The progress, with the rows that are not in its piles yet. A step adds a batch of work whole or not at all, so
/// that it can be saved after any error.
pub(super) struct Worksheet<'a> {
    pub slice: &'a Slice<'a>,
    pub progress: Progress,
    batches: [RowBatch; 4],
    replica: Replica,
    folder: Folder,
    saved_at: Timestamp,
}

impl<'a> Worksheet<'a> {
    pub(super) fn new(slice: &'a Slice<'a>, place: PartitionRef<'_>, progress: Progress) -> Self {
        let runtime = slice.runtime;
        Self {
            folder: slice.new_folder(&place.report_folder(progress.report.first_sequence)),
            replica: runtime.replica.clone().with_limits(runtime.sizes.limits),
            batches: Default::default(),
            saved_at: runtime.now(),
            progress,
            slice,
        }
    }

    /// Of two rows with one key, the later stays.
    pub(super) fn push(&mut self, pile: Pile, row: Row) {
        self.batches[pile as usize].push(row);
    }

    pub(super) fn push_json(&mut self, pile: Pile, key: Key, value: &impl Serialize) {
        self.push(pile, Row::new(key, serde_json::to_vec(value).expect("it serializes to JSON").into()));
    }

    /// Counts what was found for a row. `None` is a match.
    pub(super) fn add(&mut self, key: Key, finding: Option<Finding>) {
        let Some(finding) = finding else { return self.progress.report.counts.matching += 1 };
        self.progress.report.counts.count(finding.state);
        self.push_json(Pile::Findings, key, &finding);
    }

    pub(super) fn discard_findings(&mut self) {
        (self.batches, self.progress.piles) = Default::default();
    }

    /// A pile with all that was pushed before the step began.
    pub(super) fn layers(&self, pile: Pile) -> Vec<Layer> {
        self.progress.piles[pile as usize].layers.clone()
    }

    pub(super) async fn enter(&mut self, step: Step) -> Result<(), Interruption> {
        self.progress.step = step;
        self.spill().await?;
        // The next step fills other piles, so their memory is given back.
        self.batches = Default::default();
        self.checkpoint_if_due().await
    }

    /// Notes that the step has got this far.
    pub(super) async fn reach(&mut self, step: Step) -> Result<(), Interruption> {
        (self.progress.step, self.progress.failures) = (step, 0);
        self.checkpoint_if_due().await
    }

    async fn checkpoint_if_due(&mut self) -> Result<(), Interruption> {
        let runtime = self.slice.runtime;
        let age = runtime.now().duration_since(self.saved_at);
        if self.slice.out_of_time()
            || age >= checkpoint_interval(self.progress.report.started_at, self.saved_at)
            || self.batches.iter().any(|batch| runtime.sizes.is_full(batch))
        {
            self.checkpoint().await?;
            self.merge_spills().await?;
        }
        Ok(())
    }

    async fn checkpoint(&mut self) -> Result<(), Interruption> {
        self.save().await?;
        self.stop_if_cancelled().await?;
        if self.slice.out_of_time() { Err(Interruption::Pause(SliceEnd::Unfinished)) } else { Ok(()) }
    }

    pub(super) async fn stop_if_cancelled(&self) -> Result<(), Interruption> {
        if self.slice.job().await?.is_cancelled() { Err(Interruption::Cancelled) } else { Ok(()) }
    }

    pub(super) async fn save(&mut self) -> Result<()> {
        self.spill().await?;
        self.slice.commit(vec![Write::overwrite(checkpoint_key(self.slice.id), &self.progress)]).await?;
        self.saved_at = self.slice.runtime.now();
        Ok(())
    }

    async fn spill(&mut self) -> Result<()> {
        for (batch, pile) in self.batches.iter_mut().zip(&mut self.progress.piles).filter(|it| !it.0.is_empty()) {
            pile.layers.push(self.replica.write_batch(&self.folder, batch, &mut |_, _| true).await?);
        }
        Ok(())
    }

    /// Keeps each pile short enough to be scanned at once.
    pub(super) async fn merge_spills(&mut self) -> Result<(), Interruption> {
        for index in 0..self.progress.piles.len() {
            while let Some((range, merge)) = self.next_merge(index) {
                let mut merger = self.replica.merger(&self.folder, merge);
                let merged = loop {
                    match merger.step(&mut |_, _| true).await? {
                        StepResult::Done(layer) => break layer,
                        StepResult::Paused(merge) => self.progress.piles[index].merging = Some((range.clone(), merge)),
                    }
                    self.checkpoint().await?;
                };
                self.progress.piles[index].merging = None;
                self.progress.piles[index].layers.splice(range, [merged]);
            }
        }
        Ok(())
    }

    fn next_merge(&self, index: usize) -> Option<(std::ops::Range<usize>, Merge)> {
        let LayerStack { layers, merging } = &self.progress.piles[index];
        merging.clone().or_else(|| {
            let range = spills_to_merge(layers, &self.slice.runtime.sizes.limits)?;
            Some((range.clone(), Merge::spills(layers[range].to_vec())))
        })
    }
}
