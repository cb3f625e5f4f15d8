//! Credentials, rate limits and partitions of a connection.

mod access;
mod limits;
mod listing;
mod partitions;
