//! What a person orders is what happens.
