//! The reading phase: it reads the source's pages, and writes their rows to sorted runs (spills).

use std::collections::HashSet;

use erpsync_core::connector::Page;

use super::compare::MergeKind;
use super::rows::two_rows_one_key;
use super::{Reader, Stop};
use crate::base::{Approach, Compare, Digest, Fault, Result, Row, RowBatch, SignedDuration, Timestamp, Value};
use crate::records::{LayerStack, Phase};
use crate::workers::pager::Pager;

const UNREADABLE_MARKER: &str = "a change marker was not understood, and moves no position";

impl Reader<'_> {
    pub(super) async fn read_pages(
        &mut self,
        cursor: Option<Value>,
        at_end: bool,
        spills: LayerStack,
    ) -> Result<(), Stop> {
        if self.route.is_ingested() {
            self.progress.phase = Phase::Draining(Default::default());
            return Ok(());
        }
        if self.progress.choice.actual == Approach::Trickle {
            self.progress.phase = Phase::Naming { after: None, spills };
            return Ok(());
        }
        let complete = self.progress.choice.actual == Approach::Copy;
        let since = self.state.bookmark.as_ref().filter(|_| !complete).map(|bookmark| bookmark.position.clone());
        let mut pager = Pager::new(self.source()?, since);
        let spills = self.spill_pages(&mut pager, cursor, at_end, spills).await;
        pager.close().await;
        let spills = spills?;
        self.progress.phase = if complete {
            let previous = self.version_layers().await?;
            Phase::Comparing(Compare::new(previous, spills.layers, true))
        } else {
            Phase::Naming { after: None, spills }
        };
        Ok(())
    }

    async fn spill_pages(
        &mut self,
        pager: &mut Pager,
        mut cursor: Option<Value>,
        mut at_end: bool,
        mut spills: LayerStack,
    ) -> Result<LayerStack, Stop> {
        let mut batch = RowBatch::default();
        loop {
            let phase = |spills| Phase::Reading { cursor: cursor.clone(), at_end, spills };
            self.merge_layers(&mut spills, MergeKind::Spills, phase).await?;
            if at_end {
                break;
            }
            let pages_before = self.progress.pass.pages;
            let trouble = loop {
                let asked_at = self.runtime.now();
                match pager.page(cursor.as_ref(), || !self.slice.out_of_time()).await {
                    Ok(page) => cursor = self.take_page(page, asked_at, &mut batch)?,
                    Err(error) => break Some(error),
                }
                at_end = cursor.is_none();
                if at_end || self.is_full(&batch) || self.checkpoint_is_due() {
                    break None;
                }
            };
            let passing = matches!(
                trouble.as_ref().map(|error| error.fault),
                None | Some(Fault::Throttled { .. } | Fault::Rationed { .. } | Fault::Unclear | Fault::Unreachable)
            );
            let mut saved = Ok(());
            if passing && self.progress.pass.pages > pages_before {
                // Storing many rows outlasts a request, so prefetch more, but only if pages are small beside the batch.
                let is_large = batch.len() * 2 >= self.runtime.sizes.spill_rows || self.is_full(&batch);
                if is_large && self.progress.pass.pages - pages_before > 3 && !self.slice.out_of_time() {
                    pager.look_further().await;
                }
                self.spill(&mut batch, &mut spills).await?;
                // A read that ends within one checkpoint interval saves nothing on the way.
                if !at_end || self.checkpoint_is_due() {
                    let phase = Phase::Reading { cursor: cursor.clone(), at_end, spills: spills.clone() };
                    saved = self.checkpoint(phase).await;
                }
            }
            match (saved, trouble) {
                (Ok(()) | Err(Stop::OutOfTime), Some(error)) => return Err(Stop::Source(error)),
                (saved, _) => saved?,
            }
        }
        Ok(spills)
    }

    pub(super) fn is_full(&self, batch: &RowBatch) -> bool {
        self.runtime.sizes.is_full(batch)
    }

    pub(super) async fn spill(&mut self, batch: &mut RowBatch, spills: &mut LayerStack) -> Result<(), Stop> {
        if !batch.is_empty() {
            let (rows, pass) = (&self.rows, &mut self.progress.pass);
            let mut on_repeat = |earlier: &Row, later: &Row| rows.keeps_later(pass, earlier, later);
            spills.layers.push(self.replica.write_batch(&self.folder, batch, &mut on_repeat).await?);
        }
        Ok(())
    }

    /// Adds a page's rows to the batch, and gives the cursor of the next page.
    fn take_page(&mut self, page: Page, asked_at: Timestamp, batch: &mut RowBatch) -> Result<Option<Value>, Stop> {
        let pass = &mut self.progress.pass;
        let first_page = pass.pages == 0;
        if first_page {
            let took = self.runtime.now().duration_since(asked_at);
            pass.markers.began = Some(page.clock.and_then(|clock| clock.checked_sub(took).ok()).unwrap_or(asked_at));
            // A `Date` header is cut to whole seconds.
            let skew = page.clock.map(|clock| clock.duration_since(asked_at) + SignedDuration::from_secs(1));
            pass.markers.skew = skew.unwrap_or_default();
        }
        let mut keys_on_page = HashSet::with_capacity(page.rows.len());
        for json in &page.rows {
            let (row, timestamp) =
                self.rows.read(json).map_err(|why| Stop::BadRows(format!("{}: {why}", page.request)))?;
            let key = row.key();
            let key_hash = Digest::of(key.as_str().as_bytes());
            if !keys_on_page.insert(key_hash) {
                return Err(Stop::BadRows(two_rows_one_key(&page.request, &key, &self.route.source.key)));
            }
            let sequence = pass.summary.keys.map_or(0, |keys| keys.0);
            pass.summary.keys = Some(Digest::of(&(sequence.rotate_left(1) ^ key_hash.0).to_le_bytes()));
            match timestamp {
                Ok(Some((marker, timestamp))) => pass.markers.see(marker, timestamp, first_page),
                Ok(None) => {}
                Err(_) if self.progress.warnings.iter().any(|known| known.starts_with(UNREADABLE_MARKER)) => {}
                Err(why) => self.progress.warnings.push(format!("{UNREADABLE_MARKER}: row `{key}`: {why}")),
            }
            batch.push(row);
        }
        page.deleted.into_iter().for_each(|key| batch.push(Row::tombstone(key)));
        pass.pages += 1;
        pass.rows += page.rows.len() as u64;
        pass.may_skip |= page.may_skip;
        pass.token = page.position;
        pass.last_request = page.request;
        Ok(page.next)
    }
}
