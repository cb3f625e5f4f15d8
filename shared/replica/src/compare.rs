//! Compares a read with the previous version, in resumable steps, to find inserts, updates and absent rows.

use erpsync_core::Key;
use serde::{Deserialize, Serialize};

use crate::objects::Objects;
use crate::output::{Output, Written};
use crate::row::to_key;
use crate::segment::Access;
use crate::union::{Union, earliest};
use crate::{Folder, Layer, OnRepeat, Result, StepResult};

/// A comparison of a read with the previous version, and how far it has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compare {
    previous: Vec<Layer>,
    read: Vec<Layer>,
    complete: bool,
    /// The first key that is not compared yet.
    from: Option<Key>,
    changes: Written,
    absent: Written,
    counts: Counts,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Counts {
    inserted: u64,
    updated: u64,
    deleted: u64,
    read: u64,
}

/// How a read differs from the previous version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Compared {
    /// Inserted and updated rows, and tombstones for the stated deletes. May refer to the read's segments.
    pub changes: Layer,
    /// After a complete read, the live rows of the previous version whose keys the read lacks.
    pub absent: Layer,
    pub inserted: u64,
    pub updated: u64,
    /// Stated deletes of keys that the previous version has. Absent rows are not among them.
    pub deleted: u64,
    /// The distinct live keys of the read.
    pub read: u64,
}

impl Compare {
    /// `read` is the spills of one read, oldest first; its tombstones are deletes that the source stated.
    /// Unless the read is `complete`, only its keys are looked up in `previous`.
    pub fn new(previous: Vec<Layer>, read: Vec<Layer>, complete: bool) -> Self {
        let (changes, absent, counts) = Default::default();
        Self { previous, read, complete, from: None, changes, absent, counts }
    }

    /// What must be kept for the comparison to go on from this state.
    pub fn layers_in_use(&self) -> Vec<Layer> {
        [&self.previous[..], &self.read, &self.changes.layers(), &self.absent.layers()].concat()
    }
}

/// Carries out a [`Compare`].
pub struct Comparer {
    objects: Objects,
    folder: Folder,
    state: Compare,
    running: Option<Running>,
}

struct Running {
    previous: Union,
    read: Union,
    complete: bool,
    changes: Output,
    absent: Output,
    counts: Counts,
}

impl Comparer {
    pub(crate) fn new(objects: Objects, folder: Folder, state: Compare) -> Self {
        Self { objects, folder, state, running: None }
    }

    /// After a step that failed or was dropped, the next one starts again from the last pause.
    pub async fn step(&mut self, on_repeat: OnRepeat<'_>) -> Result<StepResult<Compare, Compared>> {
        let mut running = match self.running.take() {
            Some(running) => running,
            None => self.open().await?,
        };
        self.objects.start_step();
        let mut is_time_to_pause = false;
        while let Some(key) = running.key() {
            if is_time_to_pause {
                let from = Some(to_key(key));
                let (changes, absent) = (running.changes.pause().await?, running.absent.pause().await?);
                self.state = Compare { from, changes, absent, counts: running.counts, ..self.state.clone() };
                self.running = Some(running);
                return Ok(StepResult::Paused(self.state.clone()));
            }
            if running.read.key() == Some(key) {
                running.compare_read_row(on_repeat).await?;
            } else {
                running.record_absent_row().await?;
            }
            let between_segments = running.changes.just_filled_a_segment || running.absent.just_filled_a_segment;
            is_time_to_pause = self.objects.ends_step(between_segments);
        }
        let Counts { inserted, updated, deleted, read } = running.counts;
        let (changes, absent) = (running.changes.finish().await?, running.absent.finish().await?);
        Ok(StepResult::Done(Compared { changes, absent, inserted, updated, deleted, read }))
    }

    async fn open(&mut self) -> Result<Running> {
        let Self { objects, folder, state, .. } = self;
        let (previous, access) = match state.complete {
            true => (&state.previous[..], Access::Everything),
            false if state.read.iter().all(Layer::is_empty) => (&[][..], Access::Seeking),
            false => (&state.previous[..], Access::Seeking),
        };
        Ok(Running {
            previous: Union::open(objects, previous, state.from.as_ref(), access).await?,
            read: Union::open(objects, &state.read, state.from.as_ref(), Access::Everything).await?,
            complete: state.complete,
            changes: Output::new(objects, folder, state.changes.clone()),
            absent: Output::new(objects, folder, state.absent.clone()),
            counts: state.counts,
        })
    }
}

impl Running {
    fn key(&self) -> Option<&[u8]> {
        earliest(self.read.key(), self.previous.key().filter(|_| self.complete))
    }

    async fn record_absent_row(&mut self) -> Result<()> {
        let cursor = self.previous.newest().await?;
        if cursor.live_hash().await?.is_some() {
            self.absent.push(cursor.row().await?).await?;
        }
        self.previous.advance().await
    }

    async fn compare_read_row(&mut self, on_repeat: OnRepeat<'_>) -> Result<()> {
        let key = self.read.chosen(&self.changes, on_repeat).await?.key().expect("the read has a row");
        self.previous.seek(key).await?;
        let before = if self.previous.key() == Some(key) {
            let hash = self.previous.newest().await?.live_hash().await?;
            self.previous.advance().await?;
            hash
        } else if let Some(run) = self.read.take_run(self.previous.key(), &self.changes).await? {
            self.counts.inserted += run.rows.len() as u64;
            self.counts.read += run.rows.len() as u64;
            return self.changes.adopt(run).await;
        } else {
            None
        };

        let now = self.read.front().live_hash().await?;
        self.counts.read += u64::from(now.is_some());
        if now != before {
            match (before, now) {
                (None, _) => self.counts.inserted += 1,
                (_, None) => self.counts.deleted += 1,
                _ => self.counts.updated += 1,
            }
            self.changes.copy(self.read.front()).await?;
        }
        self.read.advance().await
    }
}
