//! Merges layers into one, in resumable steps: the spills of a read, or the layers of a version (compaction).

use erpsync_core::Key;
use serde::{Deserialize, Serialize};

use crate::objects::Objects;
use crate::output::{Output, Written};
use crate::row::to_key;
use crate::segment::Access;
use crate::union::Union;
use crate::{Folder, Layer, OnRepeat, Result};

/// The outcome of a bounded amount of work.
#[derive(Debug)]
pub enum StepResult<S, T> {
    /// There is more to do. Step again, or store the state and let any process go on from it.
    Paused(S),
    Done(T),
}

/// A merge of layers into one, and how far it has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Merge {
    inputs: Vec<Layer>,
    kind: Kind,
    /// The first key that is not merged yet.
    from: Option<Key>,
    written: Written,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Spills,
    Layers,
    LayersWithoutTombstones,
}

impl Merge {
    /// Merges spills of one read, oldest first, and keeps tombstones. The result may refer to the spills' segments.
    pub fn spills(spills: Vec<Layer>) -> Self {
        Self::new(spills, Kind::Spills)
    }

    /// Merges layers of a version, in which later ones win, into new segments. `OnRepeat` is not called.
    pub fn layers(layers: Vec<Layer>, drop_tombstones: bool) -> Self {
        Self::new(layers, if drop_tombstones { Kind::LayersWithoutTombstones } else { Kind::Layers })
    }

    fn new(inputs: Vec<Layer>, kind: Kind) -> Self {
        Self { inputs, kind, from: None, written: Written::default() }
    }

    /// What must be kept for the merge to go on from this state.
    pub fn layers_in_use(&self) -> Vec<Layer> {
        [&self.inputs[..], &self.written.layers()].concat()
    }
}

/// Carries out a [`Merge`].
pub struct Merger {
    objects: Objects,
    folder: Folder,
    state: Merge,
    running: Option<Running>,
}

struct Running {
    inputs: Union,
    output: Output,
}

impl Merger {
    pub(crate) fn new(objects: Objects, folder: Folder, state: Merge) -> Self {
        Self { objects, folder, state, running: None }
    }

    /// After a step that failed or was dropped, the next one starts again from the last pause.
    pub async fn step(&mut self, on_repeat: OnRepeat<'_>) -> Result<StepResult<Merge, Layer>> {
        let mut running = match self.running.take() {
            Some(running) => running,
            None => self.open().await?,
        };
        self.objects.start_step();
        let mut is_time_to_pause = false;
        while let Some(key) = running.inputs.key() {
            if is_time_to_pause {
                self.state.written = running.output.pause().await?;
                self.state.from = Some(to_key(key));
                self.running = Some(running);
                return Ok(StepResult::Paused(self.state.clone()));
            }
            match self.state.kind {
                Kind::Spills => running.merge_spilled(on_repeat).await?,
                kind => running.merge_newest(kind == Kind::Layers).await?,
            }
            is_time_to_pause = self.objects.ends_step(running.output.just_filled_a_segment);
        }
        Ok(StepResult::Done(running.output.finish().await?))
    }

    async fn open(&mut self) -> Result<Running> {
        let Merge { inputs, from, written, .. } = &self.state;
        Ok(Running {
            inputs: Union::open(&self.objects, inputs, from.as_ref(), Access::Everything).await?,
            output: Output::new(&self.objects, &self.folder, written.clone()),
        })
    }
}

impl Running {
    async fn merge_spilled(&mut self, on_repeat: OnRepeat<'_>) -> Result<()> {
        self.inputs.chosen(&self.output, on_repeat).await?;
        if let Some(run) = self.inputs.take_run(None, &self.output).await? {
            return self.output.adopt(run).await;
        }
        self.output.copy(self.inputs.front()).await?;
        self.inputs.advance().await
    }

    async fn merge_newest(&mut self, keep_tombstones: bool) -> Result<()> {
        let cursor = self.inputs.newest().await?;
        if keep_tombstones || cursor.live_hash().await?.is_some() {
            self.output.push(cursor.row().await?).await?;
        }
        self.inputs.advance().await
    }
}
