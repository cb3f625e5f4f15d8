//! Secrets and stored data stay private.

mod credentials;
mod files;
mod sizes;
