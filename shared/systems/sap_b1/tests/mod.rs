//! This system's part of the `systems` test program. The `e2e` program includes the folder `e2e`.

mod config;
mod conformance;
mod twin;
