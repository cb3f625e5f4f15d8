//! The store, secrets and job queue of a data folder.
