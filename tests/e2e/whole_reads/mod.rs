//! A read counts as whole only if nothing in the replies says otherwise.
