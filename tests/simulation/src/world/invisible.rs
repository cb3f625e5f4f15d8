//! Items of commits in progress, which readers still see in their earlier state.

use std::collections::BTreeMap;

use erpsync_core::store::{Item, ItemKey, Range, Write};
use tokio::time::Instant;

/// Each item as it was, and until when it is seen so.
#[derive(Default)]
pub(crate) struct InvisibleWrites(BTreeMap<ItemKey, (Option<Item>, Instant)>);

impl InvisibleWrites {
    pub(crate) fn hide(&mut self, key: ItemKey, before: Option<Item>, until: Instant) {
        self.0.insert(key, (before, until));
    }

    /// Forgets the items whose time has come, and gives how many are left.
    pub(crate) fn reveal_due(&mut self) -> usize {
        self.0.retain(|_, (_, until)| *until > Instant::now());
        self.0.len()
    }

    pub(crate) fn hides(&self, key: &ItemKey) -> bool {
        self.0.get(key).is_some_and(|(_, until)| *until > Instant::now())
    }

    /// Until when one of these items is still hidden.
    pub(crate) fn blocks_until(&self, writes: &[Write]) -> Option<Instant> {
        writes.iter().filter_map(|write| Some(self.0.get(&write.key)?.1)).max().filter(|until| *until > Instant::now())
    }

    pub(crate) fn item(&self, key: &ItemKey, stored: Option<Item>) -> Option<Item> {
        self.0.get(key).map_or(stored, |(before, _)| before.clone())
    }

    /// `stored` must reach past the range's limit by as many items as are hidden.
    pub(crate) fn range(&self, range: &Range, mut stored: Vec<Item>) -> Vec<Item> {
        let is_wanted = |item: &Item| {
            item.key.collection == range.collection
                && range.span().is_some_and(|span| span.contains(&item.key.name.as_bytes().to_vec()))
        };
        stored.retain(|item| !self.0.contains_key(&item.key));
        stored.extend(self.0.values().filter_map(|(before, _)| before.clone()).filter(is_wanted));
        stored.sort_by(|a, b| if range.descending { b.key.cmp(&a.key) } else { a.key.cmp(&b.key) });
        stored.truncate(range.limit);
        stored
    }
}
