//! Seeded mutation fuzzing. It knows each input's structure, and is not guided by coverage.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod expressions;
mod metadata;
mod mutate;
mod pages;
mod platform;
mod rows;
mod runner;
mod webhooks;
