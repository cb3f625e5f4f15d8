//! Prefetches the source's next pages while the previous one is parsed and stored.

use std::collections::VecDeque;
use std::sync::Arc;

use erpsync_core::connector::{Page, Source};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::base::{Position, RemoteError, Result, Value};

const MOST_AHEAD: usize = 2;

type PageResult = Result<Page, RemoteError>;

pub(crate) struct Pager {
    source: Arc<dyn Source>,
    since: Option<Position>,
    /// One task for each page. Each waits for the previous page's cursor, so requests stay in order and never overlap.
    ahead: VecDeque<JoinSet<Option<PageResult>>>,
    /// The cursor of the first page that has not been requested.
    unasked: Option<oneshot::Receiver<Value>>,
}

impl Pager {
    pub(crate) fn new(source: Arc<dyn Source>, since: Option<Position>) -> Self {
        Self { source, since, ahead: VecDeque::new(), unasked: None }
    }

    /// `cursor` comes from the previous page. If `looks_ahead`, the following page is requested too.
    pub(crate) async fn page(&mut self, cursor: Option<&Value>, looks_ahead: impl Fn() -> bool) -> PageResult {
        let page = match self.next_ahead().await {
            Some(answer) => answer?,
            None => {
                let relay = self.relay();
                read(&*self.source, self.since.as_ref(), cursor, relay).await?
            }
        };
        if self.ahead.is_empty() && page.next.is_some() && looks_ahead() {
            self.look_further().await;
        }
        Ok(page)
    }

    /// Requests one more page, as soon as those before it have come.
    pub(crate) async fn look_further(&mut self) {
        let Some(cursor) = self.unasked.take_if(|_| self.ahead.len() < MOST_AHEAD) else { return };
        let (source, since, relay) = (self.source.clone(), self.since.clone(), self.relay());
        let reading = async move { Some(read(&*source, since.as_ref(), Some(&cursor.await.ok()?), relay).await) };
        let mut task = JoinSet::new();
        task.spawn(reading.in_current_span());
        self.ahead.push_back(task);
        // The new task is queued on this thread, which is about to be busy, so let it start first.
        tokio::task::yield_now().await;
    }

    /// Cancels the prefetches, and waits until they have released their share of the connection's limits.
    pub(crate) async fn close(self) {
        // The last first, so that none of them starts meanwhile.
        for mut task in self.ahead.into_iter().rev() {
            task.shutdown().await;
        }
    }

    async fn next_ahead(&mut self) -> Option<PageResult> {
        let ended = self.ahead.pop_front()?.join_next().await?;
        ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    /// The channel through which the page that is about to be requested passes on the next cursor.
    fn relay(&mut self) -> oneshot::Sender<Value> {
        let (relay, unasked) = oneshot::channel();
        self.unasked = Some(unasked);
        relay
    }
}

async fn read(
    source: &dyn Source,
    since: Option<&Position>,
    cursor: Option<&Value>,
    relay: oneshot::Sender<Value>,
) -> PageResult {
    let page = source.read_page(since, cursor).await?;
    if let Some(next) = &page.next {
        // Nobody listens if the read has stopped.
        let _ = relay.send(next.clone());
    }
    Ok(page)
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use async_trait::async_trait;
    use bytes::Bytes;
    use erpsync_core::Key;
    use erpsync_core::connector::Fault;

    use super::*;

    /// A source with pages 0 to 3, which logs when each is requested and when it answers.
    #[derive(Default)]
    struct Book {
        torn: Option<u64>,
        log: Mutex<Vec<u64>>,
    }

    #[async_trait]
    impl Source for Book {
        fn reads_changes(&self) -> bool {
            false
        }

        fn keys_per_read(&self) -> usize {
            0
        }

        async fn read_page(&self, _: Option<&Position>, cursor: Option<&Value>) -> PageResult {
            let number = cursor.and_then(Value::as_u64).unwrap_or(0);
            self.log.lock().unwrap().push(number);
            tokio::task::yield_now().await;
            self.log.lock().unwrap().push(number);
            if self.torn == Some(number) {
                return Err(RemoteError::new(Fault::Unclear, "torn"));
            }
            Ok(Page { next: (number < 3).then(|| (number + 1).into()), request: number.to_string(), ..Page::default() })
        }

        async fn read_keys(&self, _: &[Key]) -> Result<Vec<Option<Bytes>>, RemoteError> {
            unreachable!("it cannot be read by key")
        }
    }

    /// Prefetches as far as the pager allows, and lets the tasks run.
    async fn press(pager: &mut Pager) {
        for _ in 0..10 {
            pager.look_further().await;
            tokio::task::yield_now().await;
        }
    }

    #[tokio::test]
    async fn pages_are_asked_for_once_in_order_and_at_most_two_ahead() {
        let book = Arc::new(Book::default());
        let (mut pager, mut cursor) = (Pager::new(book.clone(), None), None);
        for (number, last_asked) in [(0, 2), (1, 3), (2, 3), (3, 3)] {
            let page = pager.page(cursor.as_ref(), || true).await.unwrap();
            assert_eq!(page.request, number.to_string());
            cursor = page.next;
            press(&mut pager).await;
            assert_eq!(*book.log.lock().unwrap(), Vec::from_iter((0..=last_asked).flat_map(|it| [it, it])));
        }
        assert_eq!(cursor, None);
        pager.close().await;
    }

    #[tokio::test]
    async fn nothing_is_asked_for_after_a_page_that_fails() {
        let book = Arc::new(Book { torn: Some(1), ..Book::default() });
        let mut pager = Pager::new(book.clone(), None);
        let cursor = pager.page(None, || true).await.unwrap().next;
        press(&mut pager).await;
        assert_eq!(pager.page(cursor.as_ref(), || true).await.unwrap_err().message, "torn");
        pager.close().await;
        assert_eq!(*book.log.lock().unwrap(), [0, 0, 1, 1]);
    }
}
