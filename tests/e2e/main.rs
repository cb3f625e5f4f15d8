//! End-to-end tests: the built program, against servers on loopback.

mod api;
mod brake;
mod business_central;
mod catalog;
mod commands;
mod configuration;
mod connections;
mod console;
mod delivery;
mod dependencies;
mod dispatch;
mod drain;
mod exact;
mod export;
mod init;
mod interruptions;
mod leaks;
mod magento;
mod manual_runs;
mod mending;
mod postgres;
mod push;
mod queue;
mod reading;
mod real_servers;
mod remap;
mod sap;
mod scene;
mod serving;
mod soak;
mod storage;
mod stored;
mod support;
mod targets;
mod triggers;

/// Here the program keeps everything in the project's data folder. `on_dynamodb.rs` has another host.
struct Host;

impl Host {
    fn start(_project: &std::path::Path) -> Self {
        Self
    }

    fn direct(&self, _program: &mut std::process::Command) {}
}
