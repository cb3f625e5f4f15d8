//! The comparing phase, and the merges that keep lists of layers short.

use erpsync_replica::{Merge, ReplicaLimits, StepResult, layers_to_merge, spills_to_merge};

use super::rows::two_rows_one_key;
use super::{Reader, Stop};
use crate::base::{Compare, Result, Row};
use crate::records::{Counts, LayerStack, Phase, SourcePass};

/// What a stack of layers holds, which decides when and how they merge.
#[derive(Clone, Copy)]
pub(super) enum MergeKind {
    Spills,
    Version,
    /// Spills that are to end as one layer.
    Whole,
}

impl MergeKind {
    fn next_merge(self, stack: &LayerStack, limits: &ReplicaLimits) -> Option<(std::ops::Range<usize>, Merge)> {
        let range = match self {
            Self::Spills => spills_to_merge(&stack.layers, limits)?,
            Self::Version => layers_to_merge(&stack.layers)?,
            Self::Whole => {
                let all = (stack.layers.len() > 1).then_some(0..stack.layers.len());
                spills_to_merge(&stack.layers, limits).or(all)?
            }
        };
        let layers = stack.layers[range.clone()].to_vec();
        let merge = match self {
            Self::Spills | Self::Whole => Merge::spills(layers),
            Self::Version => Merge::layers(layers, range.start == 0),
        };
        Some((range, merge))
    }
}

impl Reader<'_> {
    /// Merges layers until no more merges are needed. `phase` wraps the stack for a checkpoint.
    pub(super) async fn merge_layers(
        &mut self,
        stack: &mut LayerStack,
        kind: MergeKind,
        phase: impl Fn(LayerStack) -> Phase,
    ) -> Result<(), Stop> {
        let limits = self.runtime.sizes.limits;
        while let Some((range, merge)) = stack.merging.take().or_else(|| kind.next_merge(stack, &limits)) {
            let mut merger = self.replica.merger(&self.folder, merge);
            let merged = loop {
                let (rows, pass) = (&self.rows, &mut self.progress.pass);
                match merger.step(&mut |earlier: &Row, later: &Row| rows.keeps_later(pass, earlier, later)).await? {
                    StepResult::Done(layer) => break layer,
                    StepResult::Paused(merge) => {
                        let paused = LayerStack { layers: stack.layers.clone(), merging: Some((range.clone(), merge)) };
                        self.checkpoint(phase(paused)).await?;
                    }
                }
            };
            stack.layers.splice(range, (!merged.is_empty()).then_some(merged));
        }
        Ok(())
    }

    pub(super) async fn compare(&mut self, compare: Compare) -> Result<(), Stop> {
        let mut comparer = self.replica.comparer(&self.folder, compare);
        let compared = loop {
            let (rows, pass) = (&self.rows, &mut self.progress.pass);
            match comparer.step(&mut |earlier: &Row, later: &Row| rows.keeps_later(pass, earlier, later)).await? {
                StepResult::Done(compared) => break compared,
                StepResult::Paused(compare) => self.checkpoint(Phase::Comparing(compare)).await?,
            }
        };
        if self.repeats_need_another_pass()? {
            return self.read_again().await;
        }
        self.progress.counts =
            Counts { inserted: compared.inserted, updated: compared.updated, deleted: compared.deleted };
        self.decide_absences(compared).await
    }

    /// A key that came twice is an edit during the read, or two records. Only two records repeat in a second pass.
    fn repeats_need_another_pass(&self) -> Result<bool, Stop> {
        let (pass, earlier) = (&self.progress.pass, &self.progress.earlier_passes);
        let again = earlier.iter().find_map(|earlier| earlier.repeats.intersection(&pass.summary.repeats).next());
        match again {
            Some((key, _)) => Err(Stop::BadRows(two_rows_one_key(&pass.last_request, key, &self.route.source.key))),
            None => Ok(!pass.summary.repeats.is_empty() && earlier.is_empty()),
        }
    }

    pub(super) async fn read_again(&mut self) -> Result<(), Stop> {
        let SourcePass { summary, .. } = std::mem::take(&mut self.progress.pass);
        self.progress.earlier_passes.push(summary);
        self.checkpoint(Phase::default()).await
    }
}
