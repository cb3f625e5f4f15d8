//! Asks the source for the next page while the one before is parsed and stored.

use std::sync::Arc;

use erpsync_core::connector::{Page, RemoteError, Source};
use erpsync_core::stamp::Position;
use serde_json::Value;
use tokio::task::JoinSet;
use tracing::Instrument;

pub(super) struct Pager {
    source: Arc<dyn Source>,
    since: Option<Position>,
    /// At most one, so requests stay in order and never overlap.
    ahead: JoinSet<Result<Page, RemoteError>>,
}

impl Pager {
    pub(super) fn new(source: Arc<dyn Source>, since: Option<Position>) -> Self {
        Self { source, since, ahead: JoinSet::new() }
    }

    /// `cursor` is that of the page before. With `looks_ahead`, the page after is asked for too.
    pub(super) async fn page(
        &mut self,
        cursor: Option<&Value>,
        looks_ahead: impl Fn() -> bool,
    ) -> Result<Page, RemoteError> {
        let page = match self.ahead.join_next().await {
            Some(ended) => ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?,
            None => self.source.read_page(self.since.as_ref(), cursor).await?,
        };
        if let Some(next) = page.next.clone().filter(|_| looks_ahead()) {
            let (source, since) = (self.source.clone(), self.since.clone());
            self.ahead.spawn(async move { source.read_page(since.as_ref(), Some(&next)).await }.in_current_span());
            // The new task waits on this very thread, which is about to be busy.
            tokio::task::yield_now().await;
        }
        Ok(page)
    }

    /// Returns once a request that is under way has given back its share of the connection's limits.
    pub(super) async fn close(mut self) {
        self.ahead.shutdown().await;
    }
}
