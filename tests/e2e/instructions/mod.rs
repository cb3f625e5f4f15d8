//! What a person orders is what happens.

mod cancelled;
mod delivery;
mod merged;
