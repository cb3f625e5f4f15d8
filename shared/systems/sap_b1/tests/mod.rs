//! This system's part of the `systems` test program. The `e2e` program includes the folder `e2e`.

mod conformance;
mod twin;
