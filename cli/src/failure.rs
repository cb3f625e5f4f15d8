//! How a command ends: its exit status, and its error if it has one.

use std::io;

use erpsync_api::ErrorBody;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    WrongCall = 2,
    /// Done, but deletes are held, entries are left in the queue, or the target differs.
    Attention = 3,
}

#[derive(Debug)]
pub(crate) enum Failure {
    Error {
        exit: Exit,
        body: ErrorBody,
    },
    /// The reader of standard output has closed it, as `head` does.
    OutputClosed,
}

impl Failure {
    pub(crate) fn wrong_call(message: impl Into<String>) -> Self {
        Self::Error { exit: Exit::WrongCall, body: ErrorBody::new(message) }
    }

    pub(crate) fn failed(message: impl ToString) -> Self {
        Self::Error { exit: Exit::Failed, body: ErrorBody::new(message.to_string()) }
    }

    pub(crate) fn writing(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::failed(format!("the output cannot be written: {error}")),
        }
    }
}

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;
