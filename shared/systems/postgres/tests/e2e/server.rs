//! A real PostgreSQL, looked at through its own programs.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

pub(super) const PASSWORD: &str = "not-a-real-password";

#[derive(Deserialize)]
struct Address {
    url: String,
    programs: PathBuf,
}

pub(super) struct Postgres {
    process: Child,
    address: Address,
    _folder: TempDir,
}

impl Postgres {
    pub(super) fn start() -> Self {
        Self::with_files(&[])
    }

    pub(super) fn with_files(files: &[(&str, String)]) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).expect("the file is written"));
        let mut places = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|it| it.join("infra/servers/postgres"));
        let mut process = Command::new(places.find(|script| script.exists()).expect("the script is in the repository"))
            .arg(folder.path())
            .args(["-c", "fsync=off"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the script starts");
        let mut line = String::new();
        BufReader::new(process.stdout.take().expect("a pipe")).read_line(&mut line).expect("a line of text");
        Self { process, address: serde_json::from_str(&line).expect("PostgreSQL starts"), _folder: folder }
    }

    pub(super) fn url(&self) -> &str {
        &self.address.url
    }

    pub(super) fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.address.programs.join(name));
        command.args(["--dbname", self.url()]).env("PGTZ", "UTC").env("PGCLIENTENCODING", "UTF8");
        command
    }

    pub(super) fn psql(&self) -> Command {
        let mut command = self.program("psql");
        command.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set", "ON_ERROR_STOP=1"]);
        command
    }

    /// A line for each row, with `|` between its values.
    #[track_caller]
    pub(super) fn sql(&self, statements: &str) -> String {
        output_of(self.psql().args(["--command", statements])).trim_end().to_owned()
    }

    #[track_caller]
    pub(super) fn rows(&self, query: &str) -> Vec<Value> {
        let lines = self.sql(&format!("SELECT row_to_json(found) FROM ({query}) found"));
        lines.lines().map(|line| serde_json::from_str(line).expect("a row is JSON")).collect()
    }

    /// As in `Code text`.
    #[track_caller]
    pub(super) fn columns(&self, table: &str) -> Vec<String> {
        let query = format!(
            "SELECT attname || ' ' || format_type(atttypid, atttypmod) FROM pg_attribute \
             WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        );
        self.sql(&query).lines().map(str::to_owned).collect()
    }
}

#[track_caller]
pub(super) fn output_of(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("its output is UTF-8")
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Waiting closes its standard input, which ends it.
        let _ = self.process.wait();
    }
}
