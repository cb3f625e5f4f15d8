//! Collects concurrent writes into `$batch` requests, and gives each caller its own reply.

use std::sync::Arc;

use reqwest::Method;

use super::{json_batch, multipart};
use crate::batcher::{Batcher, PendingCall, abandoned};
use crate::odata::BatchForm;
use crate::{Call, Client, Fault, RemoteError, Reply, Result, header, refused, urls};

pub(super) type ODataBatcher = Batcher<Part, Option<Reply>>;

pub(super) struct Part {
    /// Relative to the service's root.
    pub path: String,
    pub call: Call,
}

/// With no reply it has not been applied, and the caller is to send it by itself.
type Write = PendingCall<Part, Option<Reply>>;

pub(super) fn start(client: Arc<Client>, form: BatchForm, size: usize) -> ODataBatcher {
    Batcher::start(size, move |writes| deliver(client.clone(), form, writes))
}

/// Sends batches until each write has a result. Each round completes at least one.
async fn deliver(client: Arc<Client>, form: BatchForm, mut writes: Vec<Write>) {
    loop {
        writes.retain(|write| !write.is_abandoned());
        if writes.len() < 2 {
            return leave_unanswered(writes, None);
        }
        let replies = match exchange(&client, form, &mut writes).await {
            Ok(Some(replies)) => replies,
            other => return leave_unanswered(writes, other.err()),
        };
        // A service that stops at an error has not applied the rest.
        let rest = writes.split_off(replies.len());
        let obstacle = replies.last().filter(|last| matches!(last.status.as_u16(), 401 | 429 | 503));
        let obstacle = obstacle.map(|last| RemoteError { may_have_applied: false, ..last.failure() });
        for (write, reply) in writes.into_iter().zip(replies) {
            write.complete(Ok(Some(reply)));
        }
        if obstacle.is_some() {
            return leave_unanswered(rest, obstacle);
        }
        writes = rest;
    }
}

fn leave_unanswered(writes: Vec<Write>, error: Option<RemoteError>) {
    for write in writes {
        write.complete(error.clone().map_or(Ok(None), Err));
    }
}

/// The answers to the first writes, or to all. `None` if the service does not take this batch, or nobody waits.
async fn exchange(client: &Client, form: BatchForm, writes: &mut [Write]) -> Result<Option<Vec<Reply>>> {
    let parts = writes.iter().map(|write| {
        let Part { path, call } = &write.item;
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
    if let Some(version) = writes[0].item.call.headers.get("odata-version") {
        call.headers.insert("odata-version", version.clone());
    }
    let reply = tokio::select! {
        biased;
        () = abandoned(writes) => return Ok(None),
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
        writes.iter().zip(answers).map(|(write, answer)| Reply::new(client, &write.item.call, answer)).collect();
    replies.iter().for_each(|reply| client.honour_retry_after(reply));
    Ok(Some(replies))
}
