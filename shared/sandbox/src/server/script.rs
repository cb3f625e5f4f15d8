//! Faults that a test injects into chosen requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::{LinkForm, Request, Server};
use crate::lock;

const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(60);

type Hook = Box<dyn Fn(&Request) + Send + Sync>;
pub(super) type Predicate = Box<dyn Fn(&Request) -> bool + Send + Sync>;

/// What happens to a request. Faults apply before credentials are checked, as at a gateway.
pub enum Fault {
    /// Answers this without applying the request.
    Reply {
        status: u16,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    },
    /// A well-formed list with no rows and no next link.
    EmptyList,
    /// A next link or cursor that leads to the same page.
    LoopingLink,
    /// A next link to the same path at this origin, such as another sandbox's [`Server::url`].
    LinkToOrigin(String),
    /// Applies the request, announces the whole body, and closes the connection halfway through.
    BrokenTransfer,
    /// Applies the request and sends half of the body, with a length that matches the half.
    ShortBody,
    DropBeforeApplying,
    DropAfterApplying,
    /// Applies the request and answers 500.
    FailAfterApplying,
    /// Waits for [`Script::release`], then applies the request, even if the client has left.
    Hang,
    /// Applies the request, and keeps the answer until [`Script::release`].
    HangAfterApplying,
    Before(Hook),
    /// Runs when the answer has been composed, before the client gets it.
    After(Hook),
}

impl Fault {
    pub fn reply(status: u16, headers: &[(&str, &str)], body: &str) -> Self {
        let headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Self::Reply { status, headers, body: body.into() }
    }

    /// This status, with an error object.
    pub fn status(status: u16) -> Self {
        let body = r#"{"error":{"code":"Unavailable","message":"The request could not be completed"}}"#;
        Self::reply(status, &[("content-type", "application/json")], body)
    }

    pub fn retry_after(status: u16, seconds: u64) -> Self {
        Self::reply(status, &[("retry-after", &seconds.to_string())], "")
    }

    /// A login page, with status 200.
    pub fn html() -> Self {
        Self::reply(200, &[("content-type", "text/html")], "<!DOCTYPE html><html><body>Please sign in</body></html>")
    }

    pub fn error_in_200() -> Self {
        Self::status(200)
    }

    pub fn before(hook: impl Fn(&Request) + Send + Sync + 'static) -> Self {
        Self::Before(Box::new(hook))
    }

    pub fn after(hook: impl Fn(&Request) + Send + Sync + 'static) -> Self {
        Self::After(Box::new(hook))
    }
}

/// Chooses among matching requests: all from now on, unless it is narrowed.
#[must_use = "nothing is scripted until `then` is called"]
pub struct When<'a> {
    pub(super) server: &'a Server,
    pub(super) predicate: Predicate,
    pub(super) skip: usize,
    pub(super) times: usize,
}

impl When<'_> {
    /// Only the `n`-th match, counted from 1. A later [`When::times`] makes it the first of several.
    pub fn nth(self, n: usize) -> Self {
        self.skip(n.checked_sub(1).expect("requests are counted from 1")).once()
    }

    /// Lets this many matches pass first.
    pub fn skip(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    pub fn once(self) -> Self {
        self.times(1)
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    /// Scripts count their matches independently, and all that are due take effect.
    pub fn then(self, fault: Fault) -> Script {
        let Self { server, predicate, skip, times } = self;
        let rule = Arc::new(Rule {
            predicate,
            skip,
            times: times.into(),
            fault,
            matches: AtomicUsize::new(0),
            hits: watch::Sender::new(0),
            released: watch::Sender::new(false),
        });
        lock(&server.state.rules).push(rule.clone());
        Script { rule, runtime: server.runtime.clone() }
    }
}

pub(super) struct Rule {
    predicate: Predicate,
    skip: usize,
    times: AtomicUsize,
    pub fault: Fault,
    matches: AtomicUsize,
    hits: watch::Sender<usize>,
    released: watch::Sender<bool>,
}

impl Rule {
    pub(super) fn claims(&self, request: &Request) -> bool {
        (self.predicate)(request)
            && (self.matches.fetch_add(1, Ordering::SeqCst).checked_sub(self.skip))
                .is_some_and(|turn| turn < self.times.load(Ordering::SeqCst))
    }

    pub(super) fn count_hit(&self) {
        self.hits.send_modify(|hits| *hits += 1);
    }

    pub(super) async fn hang(&self) {
        self.released.subscribe().wait_for(|&released| released).await.expect("the rule holds the sender");
    }

    pub(super) fn clear(&self) {
        self.times.store(0, Ordering::SeqCst);
        self.released.send_replace(true);
    }
}

/// A fault in force. Dropping this handle leaves it in force.
#[derive(Clone)]
pub struct Script {
    rule: Arc<Rule>,
    runtime: Handle,
}

impl Script {
    /// How many requests it has affected.
    pub fn hits(&self) -> usize {
        *self.rule.hits.borrow()
    }

    /// Waits for the first hit, which for [`Fault::HangAfterApplying`] has been applied. Panics after a minute.
    pub async fn arrived(&self) {
        let mut hits = self.rule.hits.subscribe();
        let wait = async move { tokio::time::timeout(ARRIVAL_TIMEOUT, hits.wait_for(|&hits| hits > 0)).await.is_ok() };
        assert!(self.runtime.spawn(wait).await.unwrap_or(false), "the scripted request never arrived");
    }

    /// [`Script::arrived`], for code that is not async.
    pub fn arrived_blocking(&self) {
        futures::executor::block_on(self.arrived());
    }

    /// Lets hanging requests go on, and later ones pass.
    pub fn release(&self) {
        self.rule.released.send_replace(true);
    }

    /// Ends the fault, and releases what hangs.
    pub fn clear(&self) {
        self.rule.clear();
    }
}

/// The faults that only the code that composes a list can carry out.
#[derive(Default)]
pub(crate) struct ListFaults<'a> {
    pub empty: bool,
    pub looping: bool,
    pub origin: Option<&'a str>,
}

impl ListFaults<'_> {
    /// The next link, made by applying `changes` to the request's query, and then these faults.
    pub(crate) fn next_link(
        &self,
        request: &Request,
        form: LinkForm,
        changes: Option<&[(&str, Option<String>)]>,
    ) -> Option<String> {
        match self.origin {
            Some(origin) => {
                Some(origin.to_owned() + &request.link(LinkForm::RootRelative, changes.unwrap_or_default()))
            }
            None if self.looping => Some(request.link(form, &[])),
            None => Some(request.link(form, changes?)),
        }
    }
}
