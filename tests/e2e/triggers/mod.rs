//! What starts a read: webhooks, schedules, and changes in another route.

mod events;
mod refresh;
mod trickle;
