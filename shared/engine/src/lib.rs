//! Jobs, runs, delivery and the operations that operators call.
