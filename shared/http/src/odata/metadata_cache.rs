//! Fetches and caches `$metadata`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use jiff::Timestamp;
use tokio::sync::OnceCell;

use super::Service;
use super::metadata::Metadata;
use crate::{Fault, Result, lock};

/// A document has megabytes, and a system may have one for each of thousands of companies.
const RECENT_DOCUMENTS: usize = 8;

struct Document {
    asked_at: Timestamp,
    /// The error says why the answer was of no use.
    content: Result<Metadata>,
    /// Whether the answer was an EDMX document, however broken.
    is_offered: bool,
}

/// Partitions that have one `$metadata` between them share this.
#[derive(Clone, Default)]
pub struct MetadataCache {
    /// The first that was fetched, which decides how requests are written.
    first: Arc<OnceCell<Arc<Document>>>,
    latest: Arc<tokio::sync::Mutex<Weak<Document>>>,
    /// Keeps the `latest` of a few of the system's partitions alive.
    recent: Arc<Mutex<VecDeque<Arc<Document>>>>,
}

impl MetadataCache {
    /// For a partition of the same system that has a `$metadata` of its own.
    pub fn separate(&self) -> Self {
        Self { recent: self.recent.clone(), ..Self::default() }
    }
}

impl Service {
    /// `None` if the service has none to use. An outage is an error, and is not remembered.
    pub(super) async fn metadata(&self) -> Result<Option<&Metadata>> {
        if self.capabilities.lacks_metadata {
            return Ok(None);
        }
        Ok(self.metadata.first.get_or_try_init(|| self.fetch_document()).await?.content.as_ref().ok())
    }

    /// What [`Self::metadata`] has given before.
    pub(super) fn known_metadata(&self) -> Option<&Metadata> {
        self.metadata.first.get()?.content.as_ref().ok()
    }

    /// Looks at the metadata as it was at or after `since`. `None` if the service offers none.
    pub(super) async fn with_metadata_since<T>(
        &self,
        since: Timestamp,
        look: impl FnOnce(&Metadata) -> T,
    ) -> Result<Option<T>> {
        if self.capabilities.lacks_metadata {
            return Ok(None);
        }
        let mut latest = self.metadata.latest.lock().await;
        let kept = latest.upgrade().into_iter().chain(self.metadata.first.get().cloned());
        let document = match kept.filter(|it| it.asked_at >= since).max_by_key(|it| it.asked_at) {
            Some(document) if !self.is_wrongly_missing(&document) => document,
            _ => {
                let document = self.fetch_document().await?;
                *latest = Arc::downgrade(&document);
                let mut recent = lock(&self.metadata.recent);
                recent.push_front(document.clone());
                recent.truncate(RECENT_DOCUMENTS);
                document
            }
        };
        match &document.content {
            Err(error) if self.is_wrongly_missing(&document) => Err(error.clone()),
            content => Ok(content.as_ref().ok().map(look)),
        }
    }

    /// A plain service need not have metadata at all.
    fn is_wrongly_missing(&self, document: &Document) -> bool {
        document.content.is_err() && (document.is_offered || self.capabilities.always_has_metadata)
    }

    async fn fetch_document(&self) -> Result<Arc<Document>> {
        let asked_at = self.client.clock.now();
        let reply = self.ask_for_metadata().await?;
        let (content, is_offered) = match reply.status.as_u16() {
            200..300 => {
                let text = str::from_utf8(&reply.body).unwrap_or_default();
                let broken = || reply.error(Fault::Malformed, "the answer is no whole EDMX document");
                (Metadata::parse(text).ok_or_else(broken), text.contains("Edmx"))
            }
            401 | 408 | 429 | 500 | 502.. => return Err(reply.failure()),
            _ => (Err(reply.failure()), false),
        };
        Ok(Arc::new(Document { asked_at, content, is_offered }))
    }
}
