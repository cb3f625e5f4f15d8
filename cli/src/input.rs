//! Reads the configuration and what else a person hands in.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use erpsync_config::{Checked, MAX_FILE_BYTES};
use erpsync_engine::{ConfigFile, Error};

use crate::failure::{Exit, Failure, Result};

/// UTF-8, or UTF-16 with a byte order mark, as Windows programs save it.
pub(crate) fn read_text(from: impl Read) -> std::result::Result<String, String> {
    const MOST_BYTES: u64 = 2 * MAX_FILE_BYTES as u64;
    let mut bytes = Vec::new();
    if from.take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())? as u64 > MOST_BYTES {
        return Err(format!("it is larger than the limit of {MAX_FILE_BYTES} bytes"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, ..) => {
            let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
            Err(format!("line {line} is not UTF-8; save it with the encoding UTF-8"))
        }
    }
}

fn read_file(path: &Path) -> std::result::Result<String, String> {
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
    match erpsync_config::check(&name, &text, &mut read_beside) {
        Ok(checked) => Ok((ConfigFile { name, text, files }, checked)),
        Err(problems) => Err(Failure::Error { exit: Exit::WrongCall, body: Error::Config(problems).into() }),
    }
}
