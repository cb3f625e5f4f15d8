//! A folder in which the built program is run as a user runs it, and all else that the tests share.

mod dynamodb;
mod scene;
mod serving;
pub(crate) mod stored;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use erpsync_sandbox::Script;
use serde_json::Value;
use tempfile::TempDir;

use self::dynamodb::Deployment;
pub(crate) use self::scene::{
    FIND_CREATE_UPDATE, NOW, ODATA, REST, Scene, Setup, UPSERT, assert_has, code, is_page, item, items, rows_served,
};
pub(crate) use self::serving::{JsonResponse, Serving, create_token};
pub(crate) use self::stored::{Item, age_store, end_all_waits, files_in, objects, rewrite};

const TIMEOUT: Duration = Duration::from_secs(120);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// A working directory with `erpsync.yaml` and the default data folder.
pub(crate) struct Project {
    /// Takes the place of the data folder, if `ERPSYNC_TEST_STORE` is `dynamodb`.
    deployment: Option<Deployment>,
    folder: TempDir,
    variables: BTreeMap<String, String>,
    file_limit: Option<u64>,
}

impl Project {
    pub(crate) fn empty() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let deployment = std::env::var("ERPSYNC_TEST_STORE").ok().map(|store| {
            assert_eq!(store, "dynamodb", "ERPSYNC_TEST_STORE names an unknown store");
            Deployment::start(folder.path())
        });
        Self { deployment, folder, variables: BTreeMap::new(), file_limit: None }
    }

    /// A project in which `config` is active.
    #[track_caller]
    pub(crate) fn with(config: &str) -> Self {
        let project = Self::empty();
        project.activate(config);
        project
    }

    /// An empty project, for calls with `--url`.
    pub(crate) fn with_token(token: &str) -> Self {
        let mut project = Self::empty();
        project.set_variable("ERPSYNC_TOKEN", token);
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).expect("the project's folder is writable");
    }

    #[track_caller]
    pub(crate) fn activate(&self, config: &str) {
        self.write("erpsync.yaml", config);
        self.call(&["apply", "--activate"]).exits(0);
    }

    #[track_caller]
    pub(crate) fn draft(&self, config: impl AsRef<[u8]>) {
        self.write("erpsync.yaml", config);
        self.call(&["apply"]).exits(0);
    }

    /// Activates `config` by way of a draft, whose plan must hold `notice`.
    #[track_caller]
    pub(crate) fn activate_as_planned(&self, config: impl AsRef<[u8]>, notice: &str) {
        self.draft(config);
        self.call(&["plan"]).exits(0).prints(&[notice]);
        self.call(&["activate"]).exits(0);
    }

    pub(crate) fn check_file(&self, config: impl AsRef<[u8]>) -> Ended {
        self.write("erpsync.yaml", config);
        self.call(&["check"])
    }

    pub(crate) fn check_connecting(&self, config: impl AsRef<[u8]>) -> Ended {
        self.write("erpsync.yaml", config);
        self.call(&["check", "--connect"])
    }

    #[track_caller]
    pub(crate) fn set_secret(&self, name: &str, value: &str) -> Ended {
        self.call_with_input(&["secret", "set", name], &format!("{value}\n")).exits(0)
    }

    /// Sets an environment variable for all later calls.
    pub(crate) fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.insert(name.to_owned(), value.to_owned());
    }

    /// In all later calls, a write that would take a file beyond this many bytes fails.
    pub(crate) fn limit_files(&mut self, bytes: Option<u64>) {
        self.file_limit = bytes;
    }

    #[track_caller]
    pub(crate) fn call(&self, args: &[&str]) -> Ended {
        self.spawn(args).wait()
    }

    #[track_caller]
    pub(crate) fn call_with_input(&self, args: &[&str], input: &str) -> Ended {
        self.start(args, input).wait()
    }

    /// The document of a command that must succeed with `--json`.
    #[track_caller]
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        self.call(&[args, &["--json"]].concat()).exits(0).json()
    }

    /// [`Project::json`], for a document that is a list.
    #[track_caller]
    pub(crate) fn list(&self, args: &[&str]) -> Vec<Value> {
        serde_json::from_value(self.json(args)).expect("the document is a list")
    }

    /// The rows of a route's ready versions, in key order.
    #[track_caller]
    pub(crate) fn rows(&self, route: &str) -> Vec<Value> {
        let ended = self.call(&["rows", route]).exits(0);
        ended.stdout.lines().map(|line| serde_json::from_str(line).expect("each line is JSON")).collect()
    }

    /// Runs the route `items`.
    #[track_caller]
    pub(crate) fn run(&self, flags: &[&str]) -> Ended {
        self.call(&[&["run", "items", "--json"], flags].concat())
    }

    #[track_caller]
    pub(crate) fn run_full(&self) -> Ended {
        self.run(&["--type", "full"])
    }

    /// The delivery queue's one entry.
    #[track_caller]
    pub(crate) fn only_entry(&self) -> Value {
        let mut entries = self.list(&["queue", "list"]);
        assert_eq!(entries.len(), 1, "{entries:#?}");
        entries.remove(0)
    }

    /// Starts the program, and returns once its request has reached the scripted fault.
    pub(crate) fn spawn_until(&self, args: &[&str], script: &Script) -> Running {
        let running = self.spawn(args);
        script.arrived_blocking();
        running
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Running {
        self.start(args, "")
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = program(self.folder.path(), self.file_limit);
        if let Some(deployment) = &self.deployment {
            deployment.direct(&mut command);
        }
        command.args(args).envs(&self.variables);
        command
    }

    // Files stand in for pipes, so that no amount of output can block the program.
    fn start(&self, args: &[&str], input: &str) -> Running {
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().expect("a temporary file"));
        stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).expect("the input is written");
        let share = |file: &File| Stdio::from(file.try_clone().expect("a second handle"));
        let mut command = self.command(args);
        command.stdin(stdin).stdout(share(&stdout)).stderr(share(&stderr));
        Running { call: args.join(" "), child: command.spawn().expect("the program starts"), stdout, stderr }
    }
}

fn program(folder: &Path, file_limit: Option<u64>) -> Command {
    let program = std::env::var_os("ERPSYNC_TEST_PROGRAM").unwrap_or_else(|| env!("CARGO_BIN_EXE_erpsync").into());
    let mut command = Command::new(&program);
    if let Some(bytes) = file_limit {
        // Unless SIGXFSZ is ignored, it ends the program before the write can fail.
        command = Command::new("sh");
        command.arg("-c").arg(format!(r#"trap '' XFSZ; ulimit -f {} && exec "$0" "$@""#, bytes / 512)).arg(program);
    }
    command.current_dir(folder);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("ERPSYNC_")) {
        command.env_remove(name);
    }
    command
}

/// The program in the background. Dropping this kills it.
pub(crate) struct Running {
    call: String,
    child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    #[track_caller]
    pub(crate) fn wait(mut self) -> Ended {
        let what = format!("`erpsync {}` ends", self.call);
        let status = eventually(&what, || self.child.try_wait().expect("the program can be waited for"));
        Ended { call: self.call.clone(), status: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("the program can be waited for").is_none()
    }

    pub(crate) fn stdout(&self) -> String {
        written_so_far(&self.stdout)
    }

    pub(crate) fn stderr(&self) -> String {
        written_so_far(&self.stderr)
    }

    pub(crate) fn signal(&self, name: &str) {
        let sent = Command::new("sh").arg("-c").arg(format!("kill -s {name} {}", self.child.id())).status();
        assert!(sent.expect("a shell starts").success(), "the signal was not sent");
    }

    /// Ends it with SIGKILL. It must still have been running.
    #[track_caller]
    pub(crate) fn kill(mut self) {
        self.child.kill().expect("the program can be killed");
        let ended = self.wait();
        assert_eq!(ended.status, None, "it had ended by itself: {ended}");
    }
}

/// Leaves the file's position alone, since the program writes there.
fn written_so_far(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().expect("the output has a size").len() as usize];
    file.read_exact_at(&mut bytes, 0).expect("the output can be read");
    String::from_utf8(bytes).expect("the output is UTF-8")
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) struct Ended {
    call: String,
    /// `None` after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self}");
        self
    }

    /// Asserts that standard error holds each of these.
    #[track_caller]
    pub(crate) fn tells(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(self.stderr.contains(part), "standard error lacks {part:?}: {self}");
        }
        self
    }

    /// Asserts that standard output holds each of these.
    #[track_caller]
    pub(crate) fn prints(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(self.stdout.contains(part), "standard output lacks {part:?}: {self}");
        }
        self
    }

    /// Standard output, which must be one JSON document.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { call, status, stdout, stderr } = self;
        write!(
            formatter,
            "`erpsync {call}` ended with {status:?}\n--- stdout\n{stdout:.4000}\n--- stderr\n{stderr:.4000}"
        )
    }
}

/// Asks `probe` until it gives a value, and panics after two minutes.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(value) = probe() {
            return value;
        }
        assert!(began.elapsed() < TIMEOUT, "waited in vain until {what}");
        // A probe that runs the program is costly, and would take the processor from what it waits for.
        std::thread::sleep((asked.elapsed() * 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}
