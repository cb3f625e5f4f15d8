//! The webhook receiver, with the signature schemes that any sender can use.

mod bodies;
mod failures;
mod schemes;
mod site;
