//! Two routes that run opposite ways between the same two collections.
