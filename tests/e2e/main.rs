//! End-to-end tests: the built program, against servers on loopback.

mod api;
mod brake;
#[path = "../../shared/systems/business_central/tests/e2e/mod.rs"]
mod business_central;
mod commands;
mod configuration;
mod connections;
mod console;
mod delivery;
mod delivery_queue;
mod dispatch;
mod drain;
#[path = "../../shared/systems/exact_online/tests/e2e/mod.rs"]
mod exact;
mod export;
mod init;
mod interruptions;
mod leaks;
#[path = "../../shared/systems/magento/tests/e2e/mod.rs"]
mod magento;
mod manual_runs;
#[path = "../../shared/systems/postgres/tests/e2e/mod.rs"]
mod postgres;
mod push;
mod reading;
mod real_servers;
#[path = "../../shared/systems/sap_b1/tests/e2e/mod.rs"]
mod sap;
mod soak;
mod storage;
mod support;
mod triggers;
mod two_way;
mod verify;
