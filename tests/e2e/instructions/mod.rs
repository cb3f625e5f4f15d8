//! What a person orders is what happens.

mod cancelled;
mod merged;
