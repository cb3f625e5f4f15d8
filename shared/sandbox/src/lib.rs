//! Simulated systems for the demo and the tests: a generic ERP and shop, and a *twin* of each named system.
//!
//! Each listens on a free loopback port, runs on threads of its own, and stops when it is dropped.
//! All dereference to [`Server`], which has the request log, credentials and scripted faults.
//! A twin also lists *violations*: what a client did against the rules of the real system.
//! Misuse of the Rust API, such as editing a row that does not exist, panics.
//!
//! ```
//! use erpsync_sandbox::{Entity, Erp, Fault, Shop, TimestampStyle, Type};
//! use serde_json::{Value, json};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let erp = Erp::start()?;
//! let entity = Entity::new("Items").key("Code", Type::String).field("Name", Type::String);
//! let items = erp.table("nl", entity.timestamp("ModifiedAt", TimestampStyle::Zoned));
//! items.put(json!({"Code": "A-1", "Name": "Anvil"}));
//! erp.when(|request| request.path.ends_with("/Items")).once().then(Fault::retry_after(429, 1));
//!
//! let url = format!("{}/nl/odata/v4/Items?$filter=Code eq 'A-1'", erp.url());
//! assert_eq!(reqwest::get(&url).await?.status(), 429);
//! let page: Value = reqwest::get(&url).await?.json().await?;
//! assert_eq!(page["value"][0]["Name"], "Anvil");
//!
//! let shop = Shop::start()?;
//! let products = shop.with_client_ids("products");
//! let url = format!("{}/api/products/A-1", shop.url());
//! reqwest::Client::new().put(url).json(&json!({"name": "Anvil"})).send().await?;
//! assert_eq!(products.get("A-1"), Some(json!({"name": "Anvil"})));
//! # Ok(()) }
//! ```

mod catalog;
mod data;
mod erp;
mod odata;
mod queue;
mod rest;
mod server;
mod shop;

// The twins. Each lies in its system's folder, but is compiled here, where it cannot use the code that it tests.
#[path = "../../systems/business_central/twin/mod.rs"]
pub mod business_central;
#[path = "../../systems/exact_online/twin/mod.rs"]
pub mod exact_online;
#[path = "../../systems/magento/twin/mod.rs"]
pub mod magento;
#[path = "../../systems/sap_b1/twin/mod.rs"]
pub mod sap_b1;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use catalog::Catalog;
pub use data::{Entity, Table, TimestampStyle, Type};
pub use erp::Erp;
pub use odata::{Continuation, Etags, LinkMember, ODataOptions};
pub use queue::{Queue, QueueStyle};
pub use rest::{RestOptions, RestPaging};
pub use server::{Auth, Clock, Exchange, Fault, LinkForm, Request, Script, Server, Simulated, TlsPort, When};
pub use shop::{Collection, Shop};

// What the simulated systems are built from.
use data::{Comparison, Condition, Operand, Query, Row, Scalar, epoch_text, plain_text};
use server::{ListFaults, Reply, Service, decode, encode, outbound};

/// Ignores poisoning, so that one failed assertion does not hide behind a row of others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
