//! A source or target that may be another system needs a decision.
