//! A write counts as done only if the target's API said so.

mod bodies;
mod inside_200;
mod lapsed_tokens;
mod loose_finds;
mod not_found;
mod unsent;
