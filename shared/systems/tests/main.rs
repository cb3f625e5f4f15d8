//! One test program for the systems and the crates that they are built on, since each program costs a link.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

#[path = "../../config/tests/config/support.rs"]
mod config_support;
mod configuration;
mod conformance;
#[path = "../../hooks/tests/mod.rs"]
mod hooks;
#[path = "../../http/tests/mod.rs"]
mod http;
#[path = "../../sandbox/tests/mod.rs"]
mod sandbox;

#[path = "../business_central/tests/mod.rs"]
mod business_central;
#[path = "../exact_online/tests/mod.rs"]
mod exact_online;
#[path = "../magento/tests/mod.rs"]
mod magento;
#[path = "../postgres/tests/reader.rs"]
mod postgres;
#[path = "../sap_b1/tests/mod.rs"]
mod sap_b1;
#[path = "../sqs/tests/config.rs"]
mod sqs;

use erpsync_systems::SYSTEMS;
