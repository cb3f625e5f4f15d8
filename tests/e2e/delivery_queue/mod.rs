//! The delivery queue. `infra/test` runs these tests twice: on a data folder, and on DynamoDB.

mod catalog;
mod dependencies;
mod entries;
pub(crate) mod fixing;
mod remap;
mod targets;
