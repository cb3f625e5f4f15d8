//! One connection to a database, whose errors hold no secret.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use erpsync_config::{Scope, Template};
use erpsync_core::config::{Connection, Tls};
use erpsync_http::{Context, Digest, Fault, RemoteError, Result, Scrubber, tls};
use serde_json::json;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(crate) struct Database {
    pub(super) client: Client,
    messages: Messages,
    socket: tokio::task::AbortHandle,
}

struct Messages {
    connection: String,
    scrubber: Scrubber,
}

pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Database {
    pub(crate) async fn connect(context: &Context) -> Result<Self> {
        let Context { name, connection, secrets, .. } = context;
        let mut messages = Messages { connection: name.to_owned(), scrubber: Scrubber::new(secrets.values().cloned()) };
        let settings = settings(connection, secrets).map_err(|cause| messages.error(Fault::Access, &cause))?;
        let password = settings.get_password().map(|password| String::from_utf8_lossy(password).into_owned());
        messages.scrubber = Scrubber::new(secrets.values().cloned().chain(password));
        // If TLS is only preferred, an impostor could simply decline it, so checking the certificate would gain
        // nothing.
        let trust = if settings.get_ssl_mode() == SslMode::Require { &connection.tls } else { &Tls::Insecure };
        let tls = tls::client_config(trust)
            .map_err(|cause| messages.error(Fault::Access, &format!("TLS cannot be set up: {cause}")))?;
        let connecting = tokio::time::timeout(connection.timeout, settings.connect(MakeRustlsConnect::new(tls)));
        let late = |_| messages.error(Fault::Unreachable, "the database did not answer in time");
        let (client, socket) = connecting.await.map_err(late)?.map_err(|error| messages.of_connecting(&error))?;
        Ok(Self { client, messages, socket: tokio::spawn(socket).abort_handle() })
    }

    /// Starts a transaction.
    pub(super) async fn begin(&self) -> Result<()> {
        // A worker that was frozen or cut off must not keep its locks, and ALTER TABLE not queue readers for long.
        let limits = "SET LOCAL lock_timeout = '10s'; SET LOCAL idle_in_transaction_session_timeout = '2min'; \
                      SET LOCAL statement_timeout = '15min'; SET LOCAL tcp_keepalives_idle = 30; \
                      SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 3";
        // Otherwise a statement runs on, with its locks, after its socket has closed. A server on Windows cannot check.
        let check = "DO $$ BEGIN PERFORM set_config('client_connection_check_interval', '1s', true); \
                     EXCEPTION WHEN invalid_parameter_value THEN NULL; END $$";
        self.run(&format!("BEGIN ISOLATION LEVEL READ COMMITTED; {limits}; {check}")).await
    }

    /// Runs `work` in a transaction of its own, so that the lock timeout applies.
    pub(super) async fn briefly<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.begin().await?;
        let result = work.await?;
        self.run("COMMIT").await.map(|()| result)
    }

    pub(super) async fn run(&self, statements: &str) -> Result<()> {
        self.client.batch_execute(statements).await.map_err(|error| self.failure(&error))
    }

    pub(super) async fn rows(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.client.query(statement, parameters).await.map_err(|error| self.failure(&error))
    }

    pub(super) async fn row(&self, statement: &str, parameters: Parameters<'_>) -> Result<Row> {
        self.client.query_one(statement, parameters).await.map_err(|error| self.failure(&error))
    }

    pub(super) fn failure(&self, error: &tokio_postgres::Error) -> RemoteError {
        let fault = match error.as_db_error().map(|error| error.code().code()) {
            // A lock that was not had in time, a deadlock, or a statement that took too long.
            Some("55P03" | "40P01" | "57014") => Fault::Unclear,
            // The connection, the server's resources, a shutdown, or a standby that takes no writes.
            Some(code) if ["08", "53", "57", "58", "25006"].iter().any(|class| code.starts_with(class)) => {
                Fault::Unreachable
            }
            Some(_) => Fault::Refused,
            None => Fault::Unreachable,
        };
        self.messages.error(fault, &describe(error))
    }
}

/// Closing the socket is what undoes an open transaction, even in the middle of a COPY.
impl Drop for Database {
    fn drop(&mut self) {
        self.socket.abort();
    }
}

impl Messages {
    fn error(&self, fault: Fault, cause: &str) -> RemoteError {
        RemoteError::new(fault, format!("connection `{}`: {}", self.connection, self.scrubber.scrub(cause)))
    }

    fn of_connecting(&self, error: &tokio_postgres::Error) -> RemoteError {
        let (cause, code) = (describe(error), error.as_db_error().map(|error| error.code().code()));
        let in_io = error.source().and_then(|source| source.downcast_ref::<std::io::Error>()?.get_ref());
        if in_io.is_some_and(|inner| matches!(inner.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))) {
            return self
                .error(Fault::Access, &format!("{cause}; name the certificate in `tls.ca_file` or `tls.fingerprint`"));
        }
        if cause.contains("does not support TLS") {
            let fix = "turn it on there, or on a network that you trust, end `url` in `?sslmode=disable`";
            return self.error(Fault::Access, &format!("{cause}; {fix}"));
        }
        let needs_person = code.is_some_and(|code| ["28", "3D", "42"].contains(&&code[..2]));
        self.error(if needs_person { Fault::Access } else { Fault::Unreachable }, &cause)
    }
}

fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => {
            [Some(error.message()), error.detail(), error.where_()].into_iter().flatten().collect::<Vec<_>>().join("; ")
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn settings(connection: &Connection, secrets: &BTreeMap<String, String>) -> Result<Config, String> {
    let secrets = json!(secrets);
    let (scope, is_whole) = (Scope::new().with("secrets", &secrets), connection.url.starts_with("${"));
    let url = Template::parse(&connection.url)
        .and_then(|template| if is_whole { template.text(&scope) } else { template.url(&scope) })
        .map_err(|error| error.to_string())?;
    // The parser's errors quote parts of other text, which may be a password.
    if !["postgres://", "postgresql://"].iter().any(|scheme| url.trim().starts_with(scheme)) {
        return Err("its `url` must start with postgres://".into());
    }
    // The library knows only `require`, under which erpsync checks the certificate and the name anyway.
    let url =
        url.trim().replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
    let mut settings: Config = url.parse().map_err(|error| describe(&error))?;
    let states_mode = url.split(['?', '&']).skip(1).any(|option| option.starts_with("sslmode="));
    if connection.tls != Tls::System || !(states_mode || is_on_this_machine(&settings)) {
        settings.ssl_mode(SslMode::Require);
    }
    if settings.get_application_name().is_none() {
        settings.application_name("erpsync");
    }
    settings
        .keepalives_idle(Duration::from_secs(30))
        .keepalives_interval(Duration::from_secs(10))
        .keepalives_retries(3);
    Ok(settings)
}

fn is_on_this_machine(settings: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    settings.get_hosts().iter().all(is_local) && settings.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

/// Which database a connection leads to, whoever logs in and how. `None` if its `url` is not valid.
pub(crate) fn address(connection: &Connection, secrets: &BTreeMap<String, String>) -> Option<Digest> {
    const USUAL_PORT: u16 = 5432;
    let settings = settings(connection, secrets).ok()?;
    let name = |host: &Host| match host {
        Host::Tcp(name) => name.to_lowercase(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    };
    let hosts = Vec::from_iter(settings.get_hosts().iter().map(name));
    let ports = Vec::from_iter(settings.get_ports().iter().filter(|port| **port != USUAL_PORT));
    Some(Digest::of_json(&(hosts, settings.get_hostaddrs(), ports, settings.get_dbname().or(settings.get_user()))))
}
