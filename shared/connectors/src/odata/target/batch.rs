//! Gathers concurrent writes into `$batch` requests, and hands each caller its own answer.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use erpsync_core::Key;
use erpsync_core::connector::{Fault, RemoteError};
use reqwest::Method;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::{json_batch, multipart};
use crate::http::{Call, Client, Reply, header, urls};
use crate::odata::BatchForm;
use crate::{lock, refused};

/// A batch that is not full leaves when nothing has joined it for this long, and no look-up is under way.
const LINGER: Duration = Duration::from_millis(50);
const LONGEST_LINGER: Duration = Duration::from_secs(1);

pub(super) struct Batcher {
    client: Arc<Client>,
    queue: mpsc::UnboundedSender<Write>,
    /// Each clone stands for a write that is about to come.
    announced: Arc<()>,
    /// Records of batches that failed as a whole. One of them may be the cause, so they go alone next.
    suspects: Mutex<HashSet<Key>>,
}

struct Write {
    /// Relative to the service's root.
    path: String,
    call: Call,
    caller: oneshot::Sender<Outcome>,
}

enum Outcome {
    Answered(Box<Reply>),
    Failed(RemoteError),
    /// It has not been applied, and the caller is to send it by itself.
    Alone,
}

impl Batcher {
    /// Its task ends when it is dropped.
    pub(super) fn start(client: Arc<Client>, form: BatchForm, size: usize) -> Self {
        let (queue, mut arrivals) = mpsc::unbounded_channel();
        let batcher = Self { client: client.clone(), queue, announced: Arc::default(), suspects: Mutex::default() };
        let announced = Arc::downgrade(&batcher.announced);
        tokio::spawn(async move {
            while let Some(first) = arrivals.recv().await {
                let (mut writes, began) = (vec![first], Instant::now());
                while writes.len() < size && began.elapsed() < LONGEST_LINGER {
                    match timeout(LINGER, arrivals.recv()).await {
                        Ok(Some(next)) => writes.push(next),
                        Err(_) if announced.strong_count() > 1 => {}
                        _ => break,
                    }
                }
                tokio::spawn(deliver(client.clone(), form, writes));
            }
        });
        batcher
    }

    /// Keeps a batch that is not full waiting, for as long as the value is held.
    pub(super) fn announce(&self) -> Arc<()> {
        self.announced.clone()
    }

    pub(super) async fn send(&self, key: &Key, path: &str, call: Call) -> Result<Reply, RemoteError> {
        if lock(&self.suspects).remove(key) {
            return self.client.send(call).await;
        }
        let (caller, outcome) = oneshot::channel();
        // If the task is gone, this drops `caller`, which is noticed below.
        let _ = self.queue.send(Write { path: path.to_owned(), call: call.clone(), caller });
        match outcome.await {
            Ok(Outcome::Answered(reply)) => Ok(*reply),
            Ok(Outcome::Alone) => self.client.send(call).await,
            Ok(Outcome::Failed(error)) => {
                lock(&self.suspects).extend(error.may_have_applied.then(|| key.clone()));
                Err(error)
            }
            Err(_) => {
                let error = RemoteError::new(Fault::Unclear, "its `$batch` request was broken off");
                Err(RemoteError { may_have_applied: true, ..error })
            }
        }
    }
}

/// Sends batches until each write has an outcome. Each round settles at least one.
async fn deliver(client: Arc<Client>, form: BatchForm, mut writes: Vec<Write>) {
    loop {
        writes.retain(|write| !write.caller.is_closed());
        if writes.len() < 2 {
            return settle(writes, || Outcome::Alone);
        }
        let replies = match exchange(&client, form, &mut writes).await {
            Ok(Some(replies)) => replies,
            Ok(None) => return settle(writes, || Outcome::Alone),
            Err(error) => return settle(writes, || Outcome::Failed(error.clone())),
        };
        // A service that stops at an error has not applied the rest.
        let rest = writes.split_off(replies.len());
        let obstacle = replies.last().filter(|last| matches!(last.status.as_u16(), 401 | 429 | 503));
        let obstacle = obstacle.map(|last| RemoteError { may_have_applied: false, ..last.failure() });
        for (write, reply) in writes.into_iter().zip(replies) {
            let _ = write.caller.send(Outcome::Answered(Box::new(reply)));
        }
        if let Some(error) = obstacle {
            return settle(rest, || Outcome::Failed(error.clone()));
        }
        writes = rest;
    }
}

fn settle(writes: Vec<Write>, outcome: impl Fn() -> Outcome) {
    for write in writes {
        let _ = write.caller.send(outcome());
    }
}

/// The answers to the first writes, or to all. `None` if the service does not take this batch, or nobody waits.
async fn exchange(client: &Client, form: BatchForm, writes: &mut [Write]) -> Result<Option<Vec<Reply>>, RemoteError> {
    let parts = writes.iter().map(|Write { path, call, .. }| {
        (if form == BatchForm::MultipartWithWholePaths { call.url.path() } else { path }.to_owned(), call)
    });
    let ((content_type, body), accepted) = match form {
        BatchForm::Json => (("application/json".into(), json_batch::compose(parts)), "application/json"),
        _ => (multipart::compose(parts), "multipart/mixed"),
    };
    let mut call = Call::get(urls::below(&client.base, "$batch"));
    let headers = [("content-type", &*content_type), ("accept", accepted), ("prefer", "odata.continue-on-error")];
    for (name, value) in headers {
        call.headers.extend([header(name, value).map_err(refused)?]);
    }
    if let Some(version) = writes[0].call.headers.get("odata-version") {
        call.headers.insert("odata-version", version.clone());
    }
    // Like a single request, a batch must not leave after all who wanted it have given up.
    let abandoned = async {
        for write in writes.iter_mut() {
            write.caller.closed().await;
        }
    };
    let reply = tokio::select! {
        biased;
        () = abandoned => return Ok(None),
        reply = client.send(Call { method: Method::POST, body: Some(body.into()), writes: true, ..call }) => reply?,
    };
    if matches!(reply.status.as_u16(), 400 | 404 | 405 | 413 | 415 | 501) {
        tracing::warn!("sending a batch's records one by one: {}", reply.failure());
        return Ok(None);
    }
    let reply = reply.success()?;
    let unreadable =
        |cause: &str| reply.error_with_body(Fault::Malformed, format!("the batch's answer cannot be read: {cause}"));
    let answers = if form == BatchForm::Json { json_batch::answers(&reply) } else { multipart::answers(&reply) };
    let answers = answers.map_err(unreadable)?;
    let has_stopped = answers.last().is_some_and(|last| last.status.as_u16() >= 400);
    if answers.len() > writes.len() || (answers.len() < writes.len() && !has_stopped) {
        return Err(unreadable(&format!("it has {} parts for {} records", answers.len(), writes.len())));
    }
    let replies: Vec<_> =
        writes.iter().zip(answers).map(|(write, answer)| Reply::new(client, &write.call, answer)).collect();
    replies.iter().for_each(|reply| client.heed_wait(reply));
    Ok(Some(replies))
}
