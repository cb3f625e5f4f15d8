//! A write counts as done only if the target's API said so.

mod bodies;
mod expired_tokens;
mod inside_200;
mod loose_finds;
mod not_found;
mod unsent;
