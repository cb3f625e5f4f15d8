//! Stored records, their keys, and pure rules on them. Nothing here does I/O.
//!
//! Records that only one worker knows lie with that worker. `docs/stored-format.md` lists all collections. Stored
//! names never change, so a renamed field keeps its old name through `serde(rename)`.

mod address;
mod binding;
mod brake;
mod checkpoint;
mod clean_up;
pub(crate) mod configs;
mod dead_letter;
mod dependency;
mod entry;
mod fields;
mod inbox;
mod ingest;
mod lane;
mod link;
mod partition;
mod position;
mod run;
mod switch;
mod webhook_loop;

use erpsync_core::store::Stored;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::address::*;
pub(crate) use self::binding::*;
pub(crate) use self::brake::*;
pub(crate) use self::checkpoint::*;
pub(crate) use self::clean_up::*;
pub(crate) use self::dead_letter::*;
pub(crate) use self::dependency::*;
pub use self::entry::*;
pub use self::fields::*;
pub(crate) use self::inbox::*;
pub(crate) use self::ingest::*;
pub(crate) use self::lane::*;
pub(crate) use self::link::*;
pub use self::partition::*;
pub(crate) use self::position::*;
pub use self::run::*;
pub(crate) use self::switch::*;
pub use self::webhook_loop::*;

/// Part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Listing<T> {
    pub items: Vec<T>,
    /// Pass it as `after` until it is null. A part may be empty.
    pub next: Option<String>,
}

impl<T> Listing<T> {
    /// The part that one range read of at most `limit` records gives.
    pub fn of_range<R>(page: Vec<Stored<R>>, limit: usize, item: impl Fn(R) -> T) -> Self {
        let next = next_after(&page, limit);
        Self { items: page.into_iter().map(|stored| item(stored.record)).collect(), next }
    }
}

/// The `next` after a range read, which gives fewer than its limit only at the end.
pub(crate) fn next_after<T>(page: &[Stored<T>], limit: usize) -> Option<String> {
    page.last().filter(|_| page.len() == limit).map(|last| last.key.name.clone())
}
