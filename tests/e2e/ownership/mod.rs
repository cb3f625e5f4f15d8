//! A record in the target is one thing, whichever route or spelling reaches it.
