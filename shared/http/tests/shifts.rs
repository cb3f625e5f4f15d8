//! Rows come, go and move between the requests of a read. None that stayed untouched may be lost.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};

use super::support::*;

#[derive(Clone, Copy, Debug)]
enum Shift {
    /// Deletes, and edits that move a row to the end.
    Back,
    Forward,
    Both,
}

struct Table {
    rows: Vec<Value>,
    untouched: Vec<Value>,
    changes_left: usize,
    random: Rng,
}

impl Table {
    fn change(&mut self, shift: Shift) {
        if self.changes_left == 0 || self.random.bool() {
            return;
        }
        self.changes_left -= 1;
        let forward = matches!(shift, Shift::Forward) || (matches!(shift, Shift::Both) && self.random.bool());
        let start = self.random.usize(..=self.rows.len() / 2);
        for _ in 0..[1, 1, 2, 5, 12][self.random.usize(..5)] {
            let fresh = self.random.u32(1_000..);
            if forward {
                self.rows.insert(start, json!({"id": fresh}));
            } else if start < self.rows.len() {
                let row = self.rows.remove(start);
                self.untouched.retain(|id| *id != row["id"]);
                if self.random.bool() {
                    self.rows.push(json!({"id": row["id"], "edit": fresh}));
                }
            }
        }
    }
}

async fn loses_no_untouched_row(paging: &'static str, shift: Shift, sizes: &[usize]) {
    for (seed, &size) in sizes.iter().cycle().take(32).enumerate() {
        let mut random = Rng::with_seed(seed as u64);
        let ids: Vec<Value> = (0..random.usize(1..8 * size + 12)).map(Value::from).collect();
        let rows = ids.iter().map(|id| json!({"id": id})).collect();
        let table = Arc::new(Mutex::new(Table { rows, untouched: ids, changes_left: 8, random }));
        let shared = table.clone();
        let server = Server::start(move |seen| {
            let mut table = shared.lock().unwrap();
            let skipped = seen.number("page").map_or(seen.number("offset").unwrap_or(0), |page| (page - 1) * size);
            let next = (skipped + size < table.rows.len()).then(|| format!("?offset={}", skipped + size));
            let answer = json!({"rows": table.rows.iter().skip(skipped).take(size).collect::<Vec<_>>(), "next": next});
            table.change(shift);
            reply(200, answer)
        })
        .await;
        let read = Setup::rest(&server, &format!("rows: rows, paging: {{{paging}}}")).read().await.unwrap();
        let ids = read.ids();
        let lost: Vec<_> = table.lock().unwrap().untouched.iter().filter(|id| !ids.contains(id)).cloned().collect();
        assert!(lost.is_empty(), "{shift:?}, seed {seed}, size {size}: lost {lost:?}");
        assert!(read.cursors.iter().all(|cursor| cursor.to_string().len() < 2_000));
    }
}

#[tokio::test]
async fn overlapping_offsets_hold_through_any_shift() {
    loses_no_untouched_row("type: offset, param: offset", Shift::Both, &[2, 3, 5, 25]).await;
}

#[tokio::test]
async fn offsets_of_one_row_hold_through_shifts_either_way() {
    loses_no_untouched_row("type: offset, param: offset", Shift::Back, &[1]).await;
    loses_no_untouched_row("type: offset, param: offset", Shift::Forward, &[1]).await;
}

#[tokio::test]
async fn numbered_pages_hold_through_shifts_either_way() {
    loses_no_untouched_row("type: page, param: page, start: 1", Shift::Back, &[1, 2, 3, 25]).await;
    loses_no_untouched_row("type: page, param: page, start: 1", Shift::Forward, &[1, 2, 3, 25]).await;
}

#[tokio::test]
async fn links_that_are_offsets_hold_through_shifts_either_way() {
    loses_no_untouched_row("type: next_link", Shift::Back, &[1, 2, 3, 25]).await;
    loses_no_untouched_row("type: next_link", Shift::Forward, &[1, 2, 3, 25]).await;
}
