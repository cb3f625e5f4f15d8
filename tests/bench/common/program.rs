//! The built program, in a folder of its own.

use std::io::BufReader;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::Result;

pub(crate) struct Program<'a> {
    pub path: &'a str,
    pub folder: &'a Path,
}

/// Dropping this kills the process.
pub(crate) struct Serve {
    process: Child,
    pub hook: String,
}

impl Program<'_> {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.path);
        command.current_dir(self.folder).env("ERPSYNC_SECRET_HOOK", "benchmark").args(args).arg("--json");
        command
    }

    pub(crate) fn call(&self, args: &[&str]) -> Result<Value> {
        let output = self.command(args).output()?;
        if !output.status.success() {
            return Err(format!("`erpsync {}` failed: {}", args[0], String::from_utf8_lossy(&output.stderr)).into());
        }
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    pub(crate) fn serve(&self) -> Result<Serve> {
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0"]);
        let process = command.stdout(Stdio::piped()).stderr(tempfile::tempfile()?).spawn()?;
        let mut serve = Serve { process, hook: String::new() };
        let output = BufReader::new(serve.process.stdout.take().ok_or("no output")?);
        let ready: Value =
            serde_json::Deserializer::from_reader(output).into_iter().next().ok_or("`serve` ended")??;
        serve.hook = format!("{}/hooks/erp", ready["url"].as_str().ok_or("`serve` names no address")?);
        Ok(serve)
    }
}

impl Drop for Serve {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
