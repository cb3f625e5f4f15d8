//! Asks a source for records by key, and tells one record's failure from the source's.

use bytes::Bytes;
use erpsync_core::connector::Source;
use futures::future::join_all;

use crate::base::{Key, RemoteError, Result};

/// How many pages are read in search of a row, since a source may send empty ones first.
const PAGES_LOOKED_AT: usize = 10;
/// How many listed rows are tried, since one may be deleted or fail before it is asked for.
const ROWS_TRIED: usize = 3;

pub(super) enum KeyResult {
    Row(Bytes),
    Absent,
    /// The source works, but not for this key.
    Failed(String),
}

/// Returns the results in the order of the keys, up to the error that stopped it, if any did.
pub(super) async fn read(source: &dyn Source, keys: &[Key]) -> (Vec<KeyResult>, Option<RemoteError>) {
    let mut answers = Vec::new();
    let read_all = async {
        let requests = || keys.chunks(source.keys_per_read());
        let mut known_to_work = false;
        for (keys, result) in requests().zip(join_all(requests().map(|keys| source.read_keys(keys))).await) {
            if result.as_ref().is_err_and(|error| error.fault.may_concern_one_record()) {
                if !std::mem::replace(&mut known_to_work, true) {
                    source.read_page(None, None).await?;
                }
                if keys.len() > 1 {
                    for key in keys {
                        note(&mut answers, source.read_keys(std::slice::from_ref(key)).await)?;
                    }
                    continue;
                }
            }
            note(&mut answers, result)?;
        }
        Ok::<_, RemoteError>(())
    };
    let trouble = read_all.await.err();
    (answers, trouble)
}

fn note(answers: &mut Vec<KeyResult>, result: Result<Vec<Option<Bytes>>, RemoteError>) -> Result<(), RemoteError> {
    match result {
        Ok(rows) => answers.extend(rows.into_iter().map(|row| row.map_or(KeyResult::Absent, KeyResult::Row))),
        Err(error) if error.fault.may_concern_one_record() => answers.push(KeyResult::Failed(error.message)),
        Err(error) => return Err(error),
    }
    Ok(())
}

/// What a source returns when it is asked by key for rows that it lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyProbe {
    Found,
    NoneFound,
    NoneListed,
}

/// Tests whether reading by key finds anything at all. Lost rights, a wrong `get` and a proxy that answers 404 to
/// everything all look like absent records.
pub(super) async fn try_listed_rows(source: &dyn Source, key_fields: &[String]) -> Result<KeyProbe, RemoteError> {
    let mut page = source.read_page(None, None).await?;
    for _ in 1..PAGES_LOOKED_AT {
        let Some(cursor) = page.next.as_ref().filter(|_| page.rows.is_empty()) else { break };
        page = source.read_page(None, Some(cursor)).await?;
    }
    let keys = page.rows.iter().filter_map(|row| Key::of_row(key_fields, &serde_json::from_slice(row).ok()?).ok());
    for key in keys.take(ROWS_TRIED) {
        let mut answers = Vec::new();
        note(&mut answers, source.read_keys(&[key]).await)?;
        if matches!(answers[..], [KeyResult::Row(_)]) {
            return Ok(KeyProbe::Found);
        }
    }
    Ok(if page.rows.is_empty() { KeyProbe::NoneListed } else { KeyProbe::NoneFound })
}
