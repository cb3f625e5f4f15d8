//! `serve`: the API, webhooks, schedules and workers in one process.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use erpsync_engine::{Engine, LocalWorkers, OpenJobs};
use futures::FutureExt;
use serde_json::json;
use tokio::net::TcpListener;

use crate::failure::{Exit, Failure, Result};
use crate::installation::local_platform;
use crate::output::Output;

const BETWEEN_TICKS: Duration = Duration::from_millis(500);
const AFTER_FAILED_TICK: Duration = Duration::from_secs(5);
const LONGEST_TICK: Duration = Duration::from_secs(5);

/// How long requests under way get to finish, once the process is told to stop.
const REQUEST_GRACE: Duration = Duration::from_secs(5);

pub(super) async fn serve(listen: &str, folder: &Path, output: &mut Output) -> Result<Exit> {
    let stop = stop_signal().map_err(Failure::failed)?.shared();
    let server = Server::bind(listen, folder).await?;
    erpsync_logs::init();
    let url = &server.url;
    tracing::info!(url, "listening");
    output.show(&json!({"url": url}), |_| vec![format!("Listening on {url}")])?;
    output.flush()?;
    server.run_until(stop).await;
    tracing::info!("stopped");
    Ok(Exit::Done)
}

pub(super) struct Server {
    pub engine: Arc<Engine>,
    pub url: String,
    listener: TcpListener,
    router: Router,
    workers: LocalWorkers,
}

impl Server {
    pub(super) async fn bind(listen: &str, folder: &Path) -> Result<Self> {
        let cannot_listen = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::InvalidInput => Failure::wrong_call("--listen needs HOST:PORT, such as 127.0.0.1:8080"),
            _ => Failure::failed(format!("cannot listen on {listen}: {error}")),
        };
        let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let (platform, workers) = local_platform(folder)?;
        let hooks = erpsync_hooks::router(erpsync_hooks::Platform {
            store: platform.store.clone(),
            secrets: platform.secrets.clone(),
            queue: platform.queue.clone(),
            clock: platform.clock.clone(),
            formats: erpsync_systems::WEBHOOK_FORMATS,
            seed: fastrand::u64(..),
        });
        let engine = Arc::new(Engine::new(platform));
        let router = erpsync_api::guarded_router(engine.clone()).merge(hooks);
        Ok(Self { engine, url: format!("http://{address}"), listener, router, workers })
    }

    pub(super) async fn run_until(self, stop: impl Future<Output = ()> + Clone + Send + 'static) {
        let Self { engine, listener, router, workers, .. } = self;
        let (stopped, ticker) = (stop.clone(), engine.clone());
        let ticking = async move {
            tokio::select! {
                () = stopped => tracing::info!("stopping"),
                () = keep_ticking(&ticker) => {}
            }
        };
        // Turns off Nagle's algorithm, which would delay small responses.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let requests = axum::serve(listener, router).with_graceful_shutdown(stop.clone());
        let grace = stop.clone().then(|()| tokio::time::sleep(REQUEST_GRACE));
        let serving = async move {
            tokio::select! {
                _ = requests => {}
                () = grace => tracing::warn!("requests under way were cut off"),
            }
        };
        tokio::join!(serving, workers.serve_until(engine, stop), ticking);
    }
}

async fn keep_ticking(engine: &Engine) {
    let mut jobs = OpenJobs::All;
    loop {
        // Other processes on the data folder cannot send this one a message, so it looks for their jobs.
        let woken = engine.wake_jobs(jobs).await;
        let pause = match engine.tick(engine.now() + LONGEST_TICK).await.and(woken) {
            Ok(()) => {
                jobs = OpenJobs::DueSoon;
                BETWEEN_TICKS
            }
            Err(error) => {
                tracing::error!(%error, "the tick failed");
                AFTER_FAILED_TICK
            }
        };
        tokio::time::sleep(pause).await;
    }
}

/// Signals are caught from this call on, and not only once the future is awaited.
#[cfg(unix)]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()> + Send> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()> + Send> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
