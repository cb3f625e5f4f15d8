use std::io::{self, ErrorKind};

use erpsync_core::KeyError;

use crate::RowParser;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The object store failed, or lacks a file. Trying again may help.
    #[error(transparent)]
    Objects(object_store::Error),
    /// Only a data folder can run out of room.
    #[error("the data folder has no room for a file of rows: {0}; free some space and try again")]
    NoRoom(String),
    /// A file is not what was written, or is in a newer format.
    #[error("the file `{path}` cannot be used: {why}")]
    Damaged { path: String, why: String },
    #[error("rows could not be encoded: {0}")]
    Encoding(#[from] parquet::errors::ParquetError),
}

impl Error {
    pub(crate) fn damaged(path: &str, why: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), why: why.to_string() }
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |&cause| cause.source());
        let no_room = causes.filter_map(|cause| cause.downcast_ref::<io::Error>()).find(|cause| {
            matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
        });
        no_room.map(ToString::to_string).map_or(Self::Objects(error), Self::NoRoom)
    }
}

/// Each message continues the sentence "a row is refused because …".
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RowError {
    #[error("it is not a JSON object")]
    NotAnObject,
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("it is nested more than {} levels deep", RowParser::MAX_DEPTH)]
    TooDeep,
    #[error("it is {0} bytes long, and the limit is {max} MiB", max = RowParser::MAX_BYTES >> 20)]
    TooLarge(usize),
    #[error("its text is not valid UTF-8")]
    NotUtf8,
    #[error("it is not valid JSON")]
    Malformed,
}
