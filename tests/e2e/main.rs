//! End-to-end tests: the built program, against servers on loopback.

mod access;
mod bad_configuration;
mod bad_replies;
mod commands;
mod deletes;
mod identity;
mod interruptions;
mod paging;
mod partitions;
mod real_servers;
mod scene;
mod serving;
mod stamps;
mod support;
mod targets;
mod values;
