//! `max_deletes` holds mass damage, whatever its cause.
