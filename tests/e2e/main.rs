//! End-to-end tests: the built program, against servers on loopback.

mod access;
mod bad_configuration;
mod bad_replies;
mod commands;
mod deletes;
mod drafts;
mod events;
mod identity;
mod interruptions;
mod keys;
mod paging;
mod partitions;
mod real_servers;
mod remote;
mod scene;
mod serve;
mod serving;
mod stamps;
mod support;
mod switches;
mod targets;
mod tokens;
mod values;
