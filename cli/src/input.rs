//! Reads the configuration, secrets and pushed records from files or standard input.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use erpsync_config::{Checked, MAX_FILE_BYTES};
use erpsync_engine::{ConfigFile, Error};

use crate::failure::{Exit, Failure, Result};

/// Allows twice the limit of a configuration, which is what it may take as UTF-16.
pub(crate) fn read_text(from: impl Read) -> Result<String, String> {
    read_up_to(from, 2 * MAX_FILE_BYTES as u64, &format!("{MAX_FILE_BYTES} bytes"))
}

/// UTF-8, or UTF-16 with a byte order mark, as Windows programs save it. `limit` is `most_bytes` in words.
pub(crate) fn read_up_to(from: impl Read, most_bytes: u64, limit: &str) -> Result<String, String> {
    let mut bytes = Vec::new();
    if from.take(most_bytes + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())? as u64 > most_bytes {
        return Err(format!("it is larger than the limit of {limit}"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        // The input may be hundreds of megabytes, so UTF-8 is not copied.
        (Cow::Borrowed(text), _, false) => {
            let byte_order_mark = bytes.len() - text.len();
            bytes.drain(..byte_order_mark);
            String::from_utf8(bytes).map_err(|error| error.to_string())
        }
        (Cow::Owned(text), _, false) => Ok(text),
        (text, ..) => {
            let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
            Err(format!("line {line} is not UTF-8; save it with the encoding UTF-8"))
        }
    }
}

pub(crate) fn read_file(path: &Path) -> Result<String, String> {
    read_text(File::open(path).map_err(|error| error.to_string())?)
}

/// Checks a configuration, and gathers it with the files that it names.
pub(crate) fn read_config(path: &Path) -> Result<(ConfigFile, Checked)> {
    let name = path.display().to_string();
    if !path.exists() {
        return Err(Failure::wrong_call(format!("there is no file `{name}`; `erpsync init` writes one to start from")));
    }
    let text = read_file(path).map_err(|why| Failure::wrong_call(format!("`{name}` cannot be read: {why}")))?;
    let mut files = BTreeMap::new();
    let mut read_beside = |written: &str| {
        let content = read_file(&path.parent().unwrap_or(path).join(written))?;
        files.insert(written.to_owned(), content.clone());
        Ok(content)
    };
    match erpsync_config::check(erpsync_systems::SYSTEMS, &name, &text, &mut read_beside) {
        Ok(checked) => Ok((ConfigFile { name, text, files }, checked)),
        Err(problems) => Err(Failure::Error { exit: Exit::WrongCall, body: Error::Config(problems).into() }),
    }
}
