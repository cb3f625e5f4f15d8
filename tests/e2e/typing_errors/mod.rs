//! A typing error sends nothing.
