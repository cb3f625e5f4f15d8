//! A source that keeps the contract of [`Source`], and no more than that.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_core::Key;
use erpsync_core::connector::{Fault as Remote, Page, RemoteError, Source};
use erpsync_core::source_time::Position;
use serde_json::{Value, json};

use super::{CoveragePoint, Fault, Process};
use crate::plan::{ChangeMarker, Paging, PartitionRef, RoutePlan};
use crate::promises::progress;
use crate::world::{State, World, lock};

const LONGEST_THROTTLE: Duration = Duration::from_secs(150);

pub(super) struct ErpSource {
    pub process: Process,
    pub place: PartitionRef,
}

impl ErpSource {
    pub(super) fn world(&self) -> &World {
        &self.process.world
    }

    pub(super) fn route(&self) -> &RoutePlan {
        self.world().plan.route(self.place)
    }

    pub(super) async fn request<T>(&self, answer: impl FnOnce() -> Result<T, RemoteError>) -> Result<T, RemoteError> {
        let one_way = self.world().plan.longest_request / 2;
        self.process.network_delay(one_way, Some(Fault::DeathBeforeRequest)).await;
        self.world().table(self.place).requests += 1;
        let answer = self.injected_error().map_or_else(answer, Err);
        self.process.network_delay(one_way, Some(Fault::DeathAfterRequest)).await;
        answer
    }

    fn injected_error(&self) -> Option<RemoteError> {
        let world = self.world();
        let fault = if world.plan.failing == Some(self.place.partition) {
            world.cover(CoveragePoint::FailingPartition);
            if world.plan.seed.is_multiple_of(2) { Remote::Access } else { Remote::Unclear }
        } else if world.injects(Fault::SourceError) {
            crate::plan::pick(&mut world.dice().rng, &[Remote::Unclear, Remote::Unreachable, Remote::Malformed])
        } else if world.injects(Fault::SourceThrottles) {
            Remote::Throttled { until: world.now() + world.up_to(LONGEST_THROTTLE) }
        } else {
            return None;
        };
        self.process.log(format_args!("erp {} answers {fault:?}", self.place));
        Some(RemoteError::new(fault, format!("the ERP answers {fault:?}")))
    }

    fn answer(&self, since: Option<&Position>, cursor: Option<&Value>) -> Result<Page, RemoteError> {
        let world = self.world();
        if since.is_some() && cursor.is_some() && world.injects(Fault::IncrementalReadInterrupted) {
            let until = world.now() + world.up_to(Duration::from_secs(5));
            return Err(RemoteError::new(Remote::Throttled { until }, "the ERP throttles a later page"));
        }
        if cursor.is_some() && world.injects(Fault::EditBetweenPages) {
            crate::driver::edit_any_row(world, self.place);
        }
        let mut table = world.table(self.place);
        let since = since.map(|position| position.since(&table.zone));
        table.copies_begun += u32::from(since.is_none() && cursor.is_none());
        if since.is_some() && self.route().markers == ChangeMarker::Token && world.injects(Fault::PositionLost) {
            table.oldest_token = table.changes;
        }
        if since.as_ref().is_some_and(|since| table.has_lost(since)) {
            return Err(RemoteError::new(Remote::PositionLost, "the token has expired"));
        }
        let request = format!("GET {} since {} at {}", self.place, json!(since), json!(cursor));
        let mut page = Page { clock: world.plan.skew.map(|skew| world.now() + skew), request, ..Page::default() };
        // Lost rights look like this. It is the one answer that is worse than the contract allows.
        if cursor.is_none() && world.injects(Fault::EmptyAnswer) {
            table.answered_empty_at = Some(world.now());
            page.position =
                since.filter(|_| self.route().markers == ChangeMarker::Token).and_then(|since| text(&since));
        } else {
            drop(table);
            self.fill(&mut page, since.as_ref(), cursor);
        }
        self.process.log(format_args!("{page:?}"));
        Ok(page)
    }

    /// A cursor holds the place of the last row given, and the count of changes at the first page.
    fn fill(&self, page: &mut Page, since: Option<&Value>, cursor: Option<&Value>) {
        let (world, route) = (self.world(), self.route());
        let mut table = world.table(self.place);
        let after = cursor.and_then(|cursor| text(&cursor["after"]));
        let began = cursor.and_then(|cursor| cursor["began"].as_u64()).unwrap_or(table.changes);
        let mut listed = Vec::new();
        for (key, state) in table.states() {
            let in_copy = state.json.is_some() || (route.markers == ChangeMarker::Token && state.change > began);
            if since.map_or(in_copy, |since| table.lists(state, since)) {
                let order = match route.paging {
                    Paging::ByKey => key.sortable(),
                    Paging::ByChange => format!("{:020}", state.change),
                    Paging::NewestFirst => format!("{:020}", u64::MAX - state.change),
                    Paging::Shuffled => format!("{:020}", state.shuffled),
                };
                let moves_back = matches!(route.paging, Paging::NewestFirst | Paging::Shuffled);
                if moves_back && state.change > began && Some(&order) <= after.as_ref() {
                    world.cover(CoveragePoint::RowMovedBehindReader);
                }
                listed.push((order, key, state));
            }
        }
        listed.sort_by(|a, b| a.0.cmp(&b.0));
        let first = listed.partition_point(|(order, ..)| Some(order) <= after.as_ref());
        if cursor.is_some() && first < listed.len() && world.injects(Fault::EmptyPage) {
            page.next = Some(json!({"after": after, "began": began, "empty_page": world.dice().rng.u32(..)}));
            return;
        }
        let end = listed.len().min(first + route.page_size);
        // A missing row can be noticed only if it is known, and be told from a deleted one only by its key.
        let may_hide = |rows: &[(String, &Key, &State)]| {
            let known = world.auditor.latest(self.place);
            (since.is_none() && route.keys_per_read > 0 && route.markers != ChangeMarker::Token)
                && (!rows.is_empty() && rows.iter().all(|(_, key, _)| known.contains_key(key)))
        };
        let mut hidden = Vec::new();
        if may_hide(&listed[end..]) && world.injects(Fault::ListCapped) {
            hidden.extend(listed.drain(end..).map(|(_, key, _)| key.clone()));
        }
        let is_hidden = first > 0 && may_hide(&listed[first..end]) && world.injects(Fault::PageHidden);
        hidden.extend(listed[first..end].iter().filter(|_| is_hidden).map(|(_, key, _)| (*key).clone()));
        let again = usize::from(first > 0 && world.injects(Fault::RowOnTwoPages));
        for (_, key, state) in listed[first - again..end].iter().filter(|_| !is_hidden) {
            match &state.json {
                Some(json) => page.rows.push(Bytes::from(json.clone())),
                None => {
                    world.cover(CoveragePoint::StatedDelete);
                    page.deleted.push((*key).clone());
                }
            }
        }
        page.may_skip = cursor.is_some() && matches!(route.paging, Paging::NewestFirst | Paging::Shuffled);
        page.next = (end < listed.len()).then(|| json!({"after": listed[end - 1].0, "began": began}));
        page.position =
            (page.next.is_none() && route.markers == ChangeMarker::Token).then(|| table.changes.to_string());
        hidden.iter().for_each(|key| table.note_hidden(key));
        // To the engine, they look like deletes that no event told of.
        lock(&world.event_log).unannounced.extend(hidden.into_iter().map(|key| (self.place, key)));
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

#[async_trait]
impl Source for ErpSource {
    fn reads_changes(&self) -> bool {
        self.route().markers != ChangeMarker::None
    }

    fn keys_per_read(&self) -> usize {
        self.route().keys_per_read
    }

    async fn read_page(&self, since: Option<&Position>, cursor: Option<&Value>) -> Result<Page, RemoteError> {
        progress::before_page(&self.process, cursor);
        self.request(|| self.answer(since, cursor)).await
    }

    async fn read_keys(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, RemoteError> {
        assert!(keys.len() <= self.keys_per_read(), "more keys than the source takes at once");
        self.request(|| {
            self.world().cover(CoveragePoint::ReadByKey);
            self.process.log(format_args!("GET {} {keys:?}", self.place));
            let table = self.world().table(self.place);
            Ok(keys.iter().map(|key| table.row(key).cloned().map(Bytes::from)).collect())
        })
        .await
    }
}
