//! The records that the ERP offers through a queue, or pushes, until they are acknowledged.

use std::collections::VecDeque;

use bytes::Bytes;
use jiff::Timestamp;

use super::Table;
use crate::faults::{Dice, Fault};
use crate::plan::pick;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ItemKind {
    Row,
    Delete,
    /// It is not JSON, or has no key.
    Junk,
}

#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub id: u64,
    pub kind: ItemKind,
    pub content: Bytes,
    pub times_given: u32,
    pub hidden_until: Option<Timestamp>,
}

#[derive(Default)]
pub(crate) struct Outbox {
    pub items: VecDeque<Item>,
    /// All that it has ever held.
    pub junk: Vec<Bytes>,
    last_id: u64,
}

impl Outbox {
    pub(super) fn of(table: &Table) -> Self {
        let mut outbox = Self::default();
        for json in table.states().filter_map(|(_, state)| state.json.clone()) {
            outbox.add(ItemKind::Row, json.into());
        }
        outbox
    }

    pub(super) fn add(&mut self, kind: ItemKind, content: Bytes) {
        self.last_id += 1;
        self.items.push_back(Item { id: self.last_id, kind, content, times_given: 0, hidden_until: None });
    }

    pub(super) fn maybe_add_junk(&mut self, dice: &mut Dice) {
        let id = self.last_id;
        let content: Bytes = if dice.injects(Fault::ItemNotJson) {
            let start = pick::<&[u8]>(&mut dice.rng, &[b"<order>", br#"{"Code":"#, b"\xff\xfe\0"]);
            [start, id.to_string().as_bytes()].concat().into()
        } else if dice.injects(Fault::ItemWithoutKey) {
            let forms = [format!(r#"{{"Name":{id}}}"#), format!(r#"{{"Code":null,"Name":{id}}}"#), "[]".into()];
            forms[dice.rng.usize(..forms.len())].clone().into()
        } else {
            return;
        };
        self.junk.push(content.clone());
        self.add(ItemKind::Junk, content);
    }
}
