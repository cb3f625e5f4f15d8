//! Secrets and stored data stay private.
