//! What every source does while its system works.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use erpsync_config::{Scope, Template};
use erpsync_core::Key;
use erpsync_core::config::RowValue;
use erpsync_core::connector::{Connectors, Fault, Page, Source};
use erpsync_core::source_time::{Position, SourceTime};
use serde_json::Value;

use super::rig::{HOUR, Rig, text};
use super::{PAGE_SIZE, SourceAdapter};
use crate::http::support::{HOSTILE_KEY, Setup, assert_fails};

pub(super) type Start = fn() -> SourceAdapter;

const ROWS: usize = 3 * PAGE_SIZE + 2;
const MOST_PAGES: usize = 50;

pub(super) struct Reader {
    pub(super) rig: Rig,
    pub(super) reads_keys: bool,
    has_feed: bool,
}

impl Deref for Reader {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Reader {
    pub(super) async fn new(adapter: SourceAdapter) -> Self {
        let SourceAdapter { system, reads_keys, has_feed } = adapter;
        Self { rig: Rig::new(system, "").await, reads_keys, has_feed }
    }

    /// Adds several pages of rows.
    pub(super) fn fill(&self) -> Vec<Key> {
        (0..ROWS).map(|number| self.add(&format!("R-{number:02}"))).collect()
    }

    async fn source_in(&self, process: &Setup) -> Arc<dyn Source> {
        process.connectors.source(&process.config, "items", &self.partition).await.unwrap()
    }

    pub(super) async fn source(&self) -> Arc<dyn Source> {
        self.source_in(&self.setup).await
    }

    pub(super) async fn read(&self, since: Option<&Position>) -> Vec<Page> {
        self.read_with(since, |_| self.setup.clone()).await
    }

    /// Before each page, `process` sees the pages so far and says who reads the next. Cursors pass through text.
    async fn read_with(&self, since: Option<&Position>, mut process: impl FnMut(&[Page]) -> Arc<Setup>) -> Vec<Page> {
        let (mut pages, mut cursor) = (Vec::new(), None::<Value>);
        while pages.is_empty() || cursor.is_some() {
            assert!(pages.len() < MOST_PAGES, "the read does not end");
            let page = self.source_in(&process(&pages)).await.read_page(since, cursor.as_ref()).await.unwrap();
            cursor = page.next.as_ref().map(|next| next.to_string().parse().unwrap());
            pages.push(page);
        }
        pages
    }

    fn key_of(&self, row: &Value) -> Key {
        Key::of_row(&self.setup.config.routes["items"].source.key, row).unwrap()
    }

    pub(super) fn keys_in(&self, pages: &[Page]) -> Vec<Key> {
        rows_in(pages).iter().map(|row| self.key_of(row)).collect()
    }

    /// The last of the rows with this key.
    fn row_in(&self, pages: &[Page], key: &Key) -> Option<Value> {
        rows_in(pages).into_iter().rfind(|row| self.key_of(row) == *key)
    }

    fn name_in(&self, pages: &[Page], key: &Key) -> Option<String> {
        self.row_in(pages, key).map(|row| text(&row[self.fields.name]))
    }

    /// The source's own position, or else the latest timestamp, with no overlap.
    fn position_after(&self, pages: &[Page]) -> Position {
        let own = pages.last().unwrap().position.clone();
        assert_eq!(own.is_some(), self.has_feed);
        let config = &self.setup.config;
        let stamp_of = |row: &Value| {
            let written = match config.routes["items"].source.changed.as_ref().unwrap() {
                RowValue::Field(field) => row[field].clone(),
                RowValue::Expression(it) => Template::parse(it).unwrap().value(&Scope::new().with_row(row)).unwrap(),
            };
            let stamp = SourceTime::parse(&text(&written)).unwrap_or_else(|| panic!("{row} has no stamp"));
            (stamp.moment(&crate::SYSTEMS.zone(&config.connections["system"])).unwrap(), stamp.form)
        };
        own.map(Position::Token).unwrap_or_else(|| {
            let (at, form) = rows_in(pages).iter().map(stamp_of).max_by_key(|(at, _)| *at).unwrap();
            Position::Time { at, form }
        })
    }

    /// `None` once the source has said in both ways that it cannot.
    async fn read_keys(&self, keys: &[Key]) -> Option<Vec<Option<Value>>> {
        let source = self.source().await;
        assert_eq!(source.keys_per_read() > 0, self.reads_keys);
        if !self.reads_keys {
            assert_fails(source.read_keys(keys).await, Fault::Refused, "by key");
            return None;
        }
        let mut rows = Vec::new();
        for keys in keys.chunks(source.keys_per_read()) {
            rows.extend(source.read_keys(keys).await.unwrap());
        }
        Some(rows.into_iter().map(|row| row.map(|row| serde_json::from_slice(&row).unwrap())).collect())
    }

    /// Each key gives what a whole read has for it.
    async fn assert_keys_give_the_rows_of_pages(&self, keys: &[Key], present: &[bool]) {
        let pages = self.read(None).await;
        let listed: Vec<_> = keys.iter().map(|key| self.row_in(&pages, key)).collect();
        assert_eq!(listed.iter().map(Option::is_some).collect::<Vec<_>>(), present);
        assert_eq!(self.read_keys(keys).await, self.reads_keys.then_some(listed));
    }
}

fn rows_in(pages: &[Page]) -> Vec<Value> {
    pages.iter().flat_map(|page| &page.rows).map(|row| serde_json::from_slice(row).unwrap()).collect()
}

pub(super) fn sorted(keys: &[Key]) -> Vec<&str> {
    let mut keys: Vec<_> = keys.iter().map(Key::as_str).collect();
    keys.sort_unstable();
    keys
}

pub(crate) async fn every_row_comes_once_over_several_pages(start: Start) {
    let reader = Reader::new(start()).await;
    let keys = reader.fill();
    let pages = reader.read(None).await;
    assert_eq!(sorted(&reader.keys_in(&pages)), sorted(&keys));
    for page in &pages {
        assert!(page.rows.len() <= PAGE_SIZE && page.deleted.is_empty(), "{page:?}");
        assert_eq!(page.clock, Some(reader.server().clock().now()));
        assert!(page.request.starts_with("GET http://127.0.0.1"), "{page:?}");
    }
    reader.assert_kept_the_rules();
}

pub(crate) async fn an_empty_entity_has_no_rows(start: Start) {
    let reader = Reader::new(start()).await;
    let pages = reader.read(None).await;
    assert!(pages.iter().all(|page| page.rows.is_empty() && page.deleted.is_empty()), "{pages:?}");
    reader.assert_kept_the_rules();
}

pub(crate) async fn another_process_resumes_a_cursor(start: Start) {
    let reader = Reader::new(start()).await;
    let keys = reader.fill();
    let pages = reader
        .read_with(None, |pages| {
            // Every other process comes after the login of the last has expired.
            reader.pass(if pages.len() % 2 == 0 { 2 * HOUR } else { 0 });
            reader.another_process()
        })
        .await;
    assert_eq!(sorted(&reader.keys_in(&pages)), sorted(&keys));
    reader.assert_kept_the_rules();
}

pub(crate) async fn no_untouched_row_is_lost_when_others_change_between_pages(start: Start) {
    let reader = Reader::new(start()).await;
    let keys = reader.fill();
    let (mut edited, mut deleted) = (Vec::new(), Vec::new());
    let meddle = |pages: &[Page]| {
        let read = reader.keys_in(pages);
        let untouched = keys.iter().filter(|key| !edited.contains(*key) && !deleted.contains(*key)).cloned();
        let (behind, ahead): (Vec<_>, Vec<_>) = untouched.partition(|key| read.contains(key));
        if let ([first, .., last], Some(unread), true) = (&behind[..], ahead.last(), deleted.len() < 2) {
            reader.pass(60);
            // The last row read is the one that a cursor is likely to name.
            reader.twin.delete(last.as_str());
            deleted.push(last.clone());
            for key in [first, unread] {
                reader.rename(key, "edited");
                edited.push(key.clone());
            }
        }
        reader.setup.clone()
    };
    let pages = reader.read_with(None, meddle).await;
    assert_eq!(deleted.len(), 2);
    let (read, may_skip) = (reader.keys_in(&pages), pages.iter().any(|page| page.may_skip));
    let is_excused = |key: &Key| may_skip && edited.contains(key);
    let lost: Vec<_> = keys.iter().filter(|key| !read.contains(key) && !is_excused(key)).collect();
    assert!(lost.is_empty(), "lost {lost:?}");
    reader.assert_kept_the_rules();
}

pub(crate) async fn changes_since_a_position_come_with_their_ties(start: Start) {
    let reader = Reader::new(start()).await;
    assert!(reader.source().await.reads_changes());
    let [_untouched, old, last] = ["UNTOUCHED", "OLD", "LAST"].map(|code| reader.add(code));
    reader.pass(48 * HOUR);
    reader.rename(&last, "edited");
    let position = reader.position_after(&reader.read(None).await);

    // Pages of rows get the very timestamp of the position, and so does another edit of the row that set it.
    let mut changed = reader.fill();
    changed.iter().skip(1).for_each(|key| reader.rename(key, "tied"));
    reader.rename(&last, "again");
    // The next day, at an earlier time of day.
    reader.pass(20 * HOUR);
    reader.rename(&old, "later");

    let pages = reader.read(Some(&position)).await;
    assert_eq!([&last, &old].map(|key| reader.name_in(&pages, key)), [Some("again".into()), Some("later".into())]);
    changed.extend([last, old]);
    assert_eq!(BTreeSet::from_iter(sorted(&reader.keys_in(&pages))), BTreeSet::from_iter(sorted(&changed)));
    reader.assert_kept_the_rules();
}

pub(crate) async fn a_delete_is_named_only_by_a_source_with_a_feed(start: Start) {
    let reader = Reader::new(start()).await;
    let [kept, gone] = ["KEPT", "GONE"].map(|code| reader.add(code));
    let position = reader.position_after(&reader.read(None).await);
    reader.pass(60);
    reader.twin.delete(gone.as_str());
    let pages = reader.read(Some(&position)).await;
    assert!(!reader.keys_in(&pages).contains(&gone));
    let named: Vec<_> = pages.into_iter().flat_map(|page| page.deleted).collect();
    assert_eq!(named, Vec::from_iter(reader.has_feed.then_some(gone)));
    assert_eq!(reader.source().await.position_lifetime().is_some(), reader.has_feed);
    assert_eq!(reader.keys_in(&reader.read(None).await), [kept]);
    reader.assert_kept_the_rules();
}

pub(crate) async fn keys_are_read_in_the_shape_of_pages(start: Start) {
    let reader = Reader::new(start()).await;
    let mut keys = reader.fill();
    keys.reverse();
    reader.twin.delete(keys[1].as_str());
    keys.insert(3, Key::new(HOSTILE_KEY));
    let present: Vec<_> = (0..keys.len()).map(|index| index != 1 && index != 3).collect();
    reader.assert_keys_give_the_rows_of_pages(&keys, &present).await;
    reader.assert_kept_the_rules();
}

pub(crate) async fn a_hostile_key_is_read_as_that_key(start: Start) {
    let mut adapter = start();
    let system = &mut adapter.system;
    let is_keyed_by_code = adapter.reads_keys;
    if is_keyed_by_code && system.fields.key != system.fields.code {
        system.source += &format!(", key: {}", system.fields.code);
    }
    let reader = Reader::new(adapter).await;
    // In capitals, which is how some systems store a code. They fill pages, so that cursors hold them too.
    let codes = [HOSTILE_KEY, "O'B", "A&B=C,D", "50%25", "X' OR 'A' EQ 'A", "Q?\"(Z)\\"].map(str::to_uppercase);
    let add = |code: &String| Some(reader.add(code)).filter(|_| !is_keyed_by_code).unwrap_or_else(|| Key::new(code));
    let mut keys: Vec<_> = codes.iter().map(add).collect();
    keys.push(Key::new("O'B/1"));
    reader.assert_keys_give_the_rows_of_pages(&keys, &[true, true, true, true, true, true, false]).await;
    reader.assert_kept_the_rules();
}

pub(crate) async fn numbers_keep_every_digit(start: Start) {
    let reader = Reader::new(start()).await;
    let (field, amount) = reader.fields.amount;
    // A double cannot tell these two apart.
    let codes = ["9007199254740992", "9007199254740993"];
    let keys = codes.map(|code| {
        let mut record = reader.record(code, "new");
        record[field] = amount.parse().unwrap();
        Key::new(reader.twin.put(record))
    });
    let pages = reader.read(None).await;
    for (key, code) in keys.iter().zip(codes) {
        let row = reader.row_in(&pages, key).unwrap();
        assert_eq!([text(&row[reader.fields.code]), text(&row[field])], [code, amount]);
    }
    reader.assert_keys_give_the_rows_of_pages(&keys, &[true, true]).await;
}
