"""The layout of the source: which crate may use which, and where a system may be named."""
