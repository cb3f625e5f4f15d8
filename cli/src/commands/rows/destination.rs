//! Standard output, or a file that appears only once it is complete.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use erpsync_replica::ExportError;
use tempfile::NamedTempFile;

use crate::args::RowFormat;
use crate::failure::{Failure, Result};
use crate::output::{Output, printable, printable_json};

pub(super) enum Destination<'a> {
    /// Written next to `resolved` and then renamed, so that a failure leaves an earlier export as it was.
    File {
        named: &'a Path,
        resolved: PathBuf,
        unfinished: BufWriter<NamedTempFile>,
    },
    Printed {
        output: &'a mut Output,
        escaping: Escaping,
    },
}

/// Rows come from other systems, and must not be able to send escape sequences to a terminal.
pub(super) enum Escaping {
    None,
    Json,
    Lines,
}

impl<'a> Destination<'a> {
    pub(super) fn open(file: Option<&'a Path>, format: RowFormat, output: &'a mut Output) -> Result<Self> {
        let Some(named) = file else {
            let escaping = match format {
                RowFormat::Jsonl => Escaping::Json,
                RowFormat::Csv if io::stdout().is_terminal() => Escaping::Lines,
                RowFormat::Csv | RowFormat::Parquet => Escaping::None,
            };
            return Ok(Self::Printed { output, escaping });
        };
        let failed = |error| unwritable(named, &error);
        let earlier = fs::metadata(named).ok();
        if earlier.as_ref().is_some_and(|earlier| !earlier.is_file()) {
            let name = named.display();
            return Err(Failure::wrong_call(format!("`{name}` is not a plain file; leave out --output to print")));
        }
        // As with a shell's `>`, a link is followed and an earlier file's permissions stay.
        let resolved = fs::canonicalize(named).or_else(|_| std::path::absolute(named)).map_err(failed)?;
        let create = |unfinished: &Path| File::create_new(unfinished);
        let folder = resolved.with_file_name("");
        let unfinished = tempfile::Builder::new().prefix(".erpsync-rows").make_in(folder, create).map_err(failed)?;
        if let Some(earlier) = earlier {
            unfinished.as_file().set_permissions(earlier.permissions()).map_err(failed)?;
        }
        Ok(Self::File { named, resolved, unfinished: BufWriter::new(unfinished) })
    }

    /// A file without a name, which is removed when the program ends, however that happens.
    pub(super) fn spool(&self) -> Result<File> {
        let folder = self.spool_folder();
        tempfile::tempfile_in(&folder).map_err(|error| unwritable(&folder, &error))
    }

    fn spool_folder(&self) -> PathBuf {
        // The system's temporary folder may be small, or held in memory.
        match self {
            Self::File { resolved, .. } => resolved.with_file_name(""),
            Self::Printed { .. } => std::env::temp_dir(),
        }
    }

    pub(super) fn export_failure(&self, error: ExportError) -> Failure {
        match error {
            ExportError::Output(error) => self.failure(error),
            ExportError::Spool(error) => Failure::failed(format!(
                "the rows wait in a temporary file in `{}`, which cannot be used: {error}",
                self.spool_folder().display()
            )),
            error => Failure::failed(error),
        }
    }

    pub(super) fn failure(&self, error: io::Error) -> Failure {
        match self {
            Self::File { named, .. } => unwritable(named, &error),
            Self::Printed { .. } => Failure::writing(error),
        }
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.flush().map_err(|error| self.failure(error))?;
        let Self::File { named, resolved, unfinished } = self else { return Ok(()) };
        let (unfinished, _) = unfinished.into_parts();
        unfinished.as_file().sync_all().map_err(|error| unwritable(named, &error))?;
        unfinished.persist(resolved).map(drop).map_err(|error| unwritable(named, &error.error))
    }
}

/// Text must come in whole characters, and CSV in whole lines.
impl Write for Destination<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::File { unfinished, .. } => unfinished.write_all(bytes)?,
            Self::Printed { output, escaping: Escaping::None } => output.write_bytes(bytes)?,
            Self::Printed { output, escaping: Escaping::Json } => {
                output.write_bytes(printable_json(&String::from_utf8_lossy(bytes)).as_bytes())?;
            }
            Self::Printed { output, escaping: Escaping::Lines } => {
                for line in String::from_utf8_lossy(bytes).lines() {
                    output.write_bytes(format!("{}\n", printable(line)).as_bytes())?;
                }
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::File { unfinished, .. } => unfinished.flush(),
            Self::Printed { .. } => Ok(()),
        }
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::failed(format!("`{}` cannot be written: {error}", path.display()))
}
