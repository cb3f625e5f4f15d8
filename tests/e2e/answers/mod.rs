//! A write counts as done only if the target's API said so.
