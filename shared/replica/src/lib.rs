//! The stored copy of a source's rows, as versions made of sorted Parquet segments in an object store. The engine uses
//! it to write what a read fetched, compare that with the previous version, look up rows for delivery, and export.
//!
//! A version is a list of [`Layer`]s, oldest first, in which later layers win. A layer is a run of
//! immutable segments sorted by key. Nothing here spawns a task or looks at a clock, so the same
//! calls always make the same objects. A large read is written as several layers, its *spills*, as in an external sort.
//!
//! ```
//! # use std::sync::Arc;
//! # use erpsync_core::Key;
//! # use erpsync_replica::{RowBatch, Folder, Replica, RowParser};
//! # futures::executor::block_on(async {
//! let replica = Replica::new(Arc::new(object_store::memory::InMemory::new()));
//! let mut parser = RowParser::new(&["id".into()], &[], None);
//! let mut batch = RowBatch::default();
//! batch.push(parser.parse(&r#"{"id": 7, "price": 19.90}"#.into())?.0);
//!
//! let layer = replica.write_batch(&Folder::new("items/1".into()), &mut batch, &mut |_, _| true).await?;
//! let found = replica.find(&[layer], &[Key::new("7")]).await?;
//! assert_eq!(found[0].as_ref().map(|row| row.json()), Some(&br#"{"id":7,"price":19.90}"#[..]));
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! # }).unwrap();
//! ```

mod batch;
mod changes;
mod compare;
mod cursor;
mod error;
mod export;
mod layer;
mod merge;
mod objects;
mod output;
mod parse;
mod policy;
mod replica;
mod row;
mod segment;
mod union;

pub use batch::RowBatch;
pub use changes::{Changed, ChangedPart, Changes};
pub use compare::{Compare, Compared, Comparer};
pub use error::{Error, Result, RowError};
pub use export::{Export, ExportError, ExportOptions, Exported, ExportedColumn};
pub use layer::Layer;
pub use merge::{Merge, Merger, StepResult};
pub use objects::{Folder, ReplicaLimits};
pub use parse::{DeferredLinks, JsonKinds, RowParser, SeenFields};
pub use policy::{layers_to_merge, spills_to_merge};
pub use replica::{Replica, Scan};
pub use row::{OnRepeat, Row};
