//! Opening the database file, and what SQLite's failures mean to a caller.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use erpsync_core::store::StoreError;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, ffi};

const SCHEMA_VERSION: i64 = 1;

/// Names are blobs so that they sort, and can be bounded, by their bytes.
const SCHEMA: &str = "
    CREATE TABLE items (
        collection TEXT NOT NULL,
        name BLOB NOT NULL,
        revision INTEGER NOT NULL,
        value BLOB NOT NULL,
        PRIMARY KEY (collection, name)
    ) STRICT, WITHOUT ROWID";

/// How long one call waits for another process's write. `Db` tries again after that.
const LOCK_WAIT: Duration = Duration::from_secs(2);
const OPEN_WAIT: Duration = Duration::from_secs(20);
const OPEN_PAUSE: Duration = Duration::from_millis(10);

pub(super) fn open(path: &Path) -> Result<Connection, StoreError> {
    let started = Instant::now();
    loop {
        // When two processes switch a new file to WAL together, SQLite fails one at once instead of waiting.
        match try_open(path) {
            Err(StoreError::Busy(_)) if started.elapsed() < OPEN_WAIT => thread::sleep(OPEN_PAUSE),
            settled => return settled,
        }
    }
}

fn try_open(path: &Path) -> Result<Connection, StoreError> {
    let failed = |error| classify(path, &error);
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
    let mut connection = Connection::open_with_flags(path, flags).map_err(failed)?;
    connection.busy_timeout(LOCK_WAIT).map_err(failed)?;
    let version = schema_version(&connection).map_err(failed)?;
    if version > SCHEMA_VERSION {
        let why = format!("`{}` has schema version {version}, which needs a newer erpsync", path.display());
        return Err(StoreError::Refused(why));
    }
    connection.pragma_update(None, "journal_mode", "WAL").map_err(failed)?;
    connection.pragma_update(None, "synchronous", "FULL").map_err(failed)?;
    if version == 0 {
        create_schema(&mut connection).map_err(failed)?;
    }
    Ok(connection)
}

fn schema_version(connection: &Connection) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn create_schema(connection: &mut Connection) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have created it while this one waited for the lock.
    if schema_version(&transaction)? == 0 {
        transaction.execute_batch(SCHEMA)?;
        transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
    }
    transaction.commit()
}

pub(super) fn classify(path: &Path, error: &rusqlite::Error) -> StoreError {
    let path = path.display();
    match error.sqlite_error().map(|error| (error.code, error.extended_code)) {
        Some((ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::FileLockingProtocolFailed, _)) => {
            StoreError::Busy(format!("another process is writing to `{path}`"))
        }
        // The second is how a full disk shows while the WAL's index grows.
        Some((ErrorCode::DiskFull, _) | (_, ffi::SQLITE_IOERR_SHMSIZE)) => {
            StoreError::Refused(format!("the disk that holds `{path}` is full; free some space and try again"))
        }
        // SQLite tells only a disk without space from other causes of a failed write.
        Some((_, ffi::SQLITE_IOERR_WRITE)) => StoreError::Unavailable(format!(
            "`{path}` cannot be written; a quota or a limit on file sizes may be reached, or the disk may be failing"
        )),
        Some((ErrorCode::SystemIoFailure, _)) => StoreError::Unavailable(format!("`{path}`: {error}")),
        _ => StoreError::Refused(format!("`{path}`: {error}")),
    }
}
