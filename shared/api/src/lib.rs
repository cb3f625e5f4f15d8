//! The HTTP API over the engine's operations.
