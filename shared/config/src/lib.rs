//! Reads and checks erpsync.yaml, and evaluates its expressions.
