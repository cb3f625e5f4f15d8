//! The parts of the [`Store`](super::Store) contract that are the same for every store.

use super::{Expect, Range, Revision, StoreError, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitDecision {
    Apply,
    AppliedBefore,
}

/// Decides on a commit, given the revision that each write's item has now.
pub fn decide_commit(
    revision: Revision,
    writes: &[Write],
    found: &[Option<Revision>],
) -> Result<CommitDecision, StoreError> {
    let pairs = || writes.iter().zip(found.iter().copied());
    let unexpected = pairs().position(|(write, found)| match write.expect {
        Expect::Anything => false,
        Expect::Absent => found.is_some(),
        Expect::Revision(expected) => found != Some(expected),
    });
    match unexpected {
        None => Ok(CommitDecision::Apply),
        Some(_) if pairs().any(|(write, found)| write.value.is_some() && found == Some(revision)) => {
            Ok(CommitDecision::AppliedBefore)
        }
        Some(write) => Err(StoreError::Unexpected { write }),
    }
}

impl Range {
    /// The bytes between which the wanted names lie, or `None` if no name can be wanted.
    pub fn span(&self) -> Option<std::ops::Range<Vec<u8>>> {
        let prefix = self.prefix.as_bytes();
        // UTF-8 never holds the byte 0xFF, so every name with the prefix sorts before `end`.
        let (mut start, mut end) = (prefix.to_vec(), [prefix, &[0xFF]].concat());
        match self.after.as_deref().map(str::as_bytes) {
            Some(after) if self.descending => end = end.min(after.to_vec()),
            Some(after) => start = start.max([after, &[0]].concat()),
            None => {}
        }
        (start < end).then_some(start..end)
    }
}
