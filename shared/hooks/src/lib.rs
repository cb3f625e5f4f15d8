//! Verifies webhooks and stores their events.
