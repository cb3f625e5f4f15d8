//! Telling an outage of the target from records that it refuses.

mod fixing;
mod server_errors;
