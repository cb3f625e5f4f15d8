//! Checking, drafting, planning and activating a configuration.

mod drafts;
mod errors;
mod plan;
mod typos;
