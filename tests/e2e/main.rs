//! End-to-end tests: the built program, against servers on loopback.

mod access;
mod answers;
mod bad_configuration;
mod bad_replies;
mod brake;
mod business_central;
mod catalog;
mod commands;
mod console;
mod deletes;
mod demos;
mod dependencies;
mod diff;
mod dispatch;
mod drafts;
mod drain;
mod editing;
mod events;
mod exact;
mod export;
mod fields;
mod full_disk;
mod history;
mod identity;
mod init;
mod instructions;
mod interruptions;
mod keys;
mod leaks;
mod limits;
mod listing;
mod magento;
mod mending;
mod moved;
mod odata_target;
mod openapi;
mod outages;
mod ownership;
mod paging;
mod partitions;
mod plan;
mod postgres;
mod push;
mod queue;
mod queue_list;
mod real_servers;
mod refresh;
mod remap;
mod remote;
mod reports;
mod retention;
mod s4hana;
mod sap;
mod scene;
mod serve;
mod serving;
mod soak;
mod stamps;
mod stored;
mod stored_format;
mod support;
mod switches;
mod targets;
mod tokens;
mod trickle;
mod typing_errors;
mod values;
mod whole_reads;

/// Here the program keeps everything in the project's data folder. `on_dynamodb.rs` has another host.
struct Host;

impl Host {
    fn start(_project: &std::path::Path) -> Self {
        Self
    }

    fn direct(&self, _program: &mut std::process::Command) {}
}
