//! The upkeep job of a connection: it finishes consents, and keeps tokens and subscriptions alive.

mod standing;
mod subscribing;

use std::time::Duration;

use erpsync_core::Digest;
use erpsync_core::administration::Administration;
use erpsync_core::config::{Auth, Config, Connection, WebhookSecret};
use erpsync_core::consent::{Consent, ConsentStep};
use erpsync_core::job::{JobId, JobUpdate, Request, Rest};
use erpsync_core::platform::OutcomeKind;
use erpsync_core::store::{Expect, ItemKey, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::subscribing::subscribes_unasked;
pub(crate) use self::subscribing::{PARTITIONS_AT_ONCE, Scope, Subscriber};
use crate::Engine;
use crate::error::{Error, Result};
use crate::jobs::{Outcome, Slice, Writer};

const LONGEST_REST: Duration = Duration::from_hours(24);
const AFTER_FAILURE: Duration = Duration::from_hours(1);
/// A command that activates a configuration has ended by then, so it is not held up.
const FIRST_LOOK: Duration = Duration::from_secs(60);
const CONSENTS_AT_ONCE: usize = 100;

/// One look at everything, which may take several slices.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Round {
    /// What it was about. A round is due at once when that changes.
    subject: Option<Digest>,
    /// While it is under way: the last partition done, or empty text before the first.
    after: Option<String>,
    first_error: Option<String>,
    pub ended_at: Option<Timestamp>,
    /// That of the last round that has ended.
    pub error: Option<String>,
}

impl Round {
    pub(crate) fn item_key(connection: &str) -> ItemKey {
        ItemKey::new(JobId::Upkeep(connection.to_owned()).to_string(), "round")
    }
}

/// Its value changes with the webhook's secret, which is thus not itself part of what a round is about.
fn secret_mark_key(connection: &str) -> ItemKey {
    ItemKey::new(JobId::Upkeep(connection.to_owned()).to_string(), "secret-mark")
}

pub(crate) fn takes_consent(connection: &Connection) -> bool {
    matches!(connection.auth, Some(Auth::Consent { .. }))
}

/// The time between rounds, if the connection needs any.
fn interval(connection: &Connection) -> Option<Duration> {
    let subscriptions = connection.webhook.as_ref().and_then(|webhook| webhook.check_every);
    subscriptions.or(takes_consent(connection).then_some(LONGEST_REST))
}

pub(crate) async fn work(slice: &Slice<'_>, name: &str) -> Result<Outcome> {
    let engine = slice.engine;
    let (revision, config) = engine.active_config().await?;
    let Some((connection, interval)) = config.connections.get(name).and_then(|it| Some((it, interval(it)?))) else {
        return Ok(Outcome::Done);
    };
    finish_consents(slice, &config, name).await?;
    if config.obstacle(name, engine.now()).is_some() {
        return Ok(Outcome::idle_until(engine.now() + LONGEST_REST));
    }
    let (scope, url) = (Scope::read(engine, name).await?.0, engine.webhook_url(&config, name));
    let partitions = if url.is_some() { scope.partitions(connection) } else { Vec::new() };
    let (topics, mark) = (config.collected_topics(name), engine.db.get::<u64>(&secret_mark_key(name)).await?);
    let subject = Some(Digest::of_json(&(connection, &url, &topics, &partitions, mark.map(|it| it.record))));
    let mut round: Round = engine.db.record(&Round::item_key(name)).await?.unwrap_or_default();
    let due_at = |round: &Round| {
        round.ended_at.map(|at| at + if round.error.is_some() { interval.min(AFTER_FAILURE) } else { interval })
    };
    if round.subject != subject || (round.after.is_none() && due_at(&round) <= Some(engine.now())) {
        (round.subject, round.after, round.first_error) = (subject, Some(String::new()), None);
        if takes_consent(connection) {
            let kept = engine.administration()?.keep_consent_alive(&config, name).await;
            round.first_error = kept.err().map(|error| error.message);
        }
        // Where only events start runs, nothing else would ever ask for the companies.
        if subscribes_unasked(connection) && connection.listing.is_some() && url.is_some() && !topics.is_empty() {
            match engine.listed_partitions(&config, name).await {
                Ok(listed) if engine.adopt_partitions(name, &connection.url, &listed).await? != revision => {
                    return Ok(Outcome::Unfinished);
                }
                listed => round.first_error = listed.err(),
            }
        }
    }
    while let Some(after) = round.after.take() {
        let next: Vec<&str> = partitions.iter().copied().filter(|it| **it > *after).take(PARTITIONS_AT_ONCE).collect();
        let mut writes = Vec::new();
        if let Some(last) = next.last() {
            let subscriptions = match Subscriber::new(Writer::Worker(slice), &config, name).await {
                Err(Error::Invalid(cause)) => Err(cause),
                subscriber => Ok(subscriber?.subscribe(&next).await?),
            };
            let error =
                subscriptions.map_or_else(Some, |all| all.iter().find_map(|subscription| subscription.failure()));
            (round.after, round.first_error) = (Some(last.to_string()), round.first_error.or(error));
        } else {
            if let Some(error) = round.first_error.as_ref().filter(|_| round.error.is_none()) {
                tracing::error!(connection = name, error, "upkeep failed");
                let detail = json!({"connection": name, "route": null, "partition": null, "error": error});
                writes.extend(slice.notice(OutcomeKind::ConnectionNeedsAttention, detail));
            }
            (round.ended_at, round.error) = (Some(engine.now()), round.first_error.take());
        }
        writes.push(Write::put(Round::item_key(name), &round, Expect::Anything));
        slice.commit(writes).await?;
        // A code lasts three minutes, and a round can take longer.
        let starts_anew = finish_consents(slice, &config, name).await?;
        if starts_anew || (round.after.is_some() && slice.out_of_time()) {
            return Ok(Outcome::Unfinished);
        }
    }
    Ok(Outcome::idle_until(due_at(&round).unwrap_or_else(|| engine.now() + interval)))
}

/// Gives whether one was given. What failed for lack of it is then looked at again, in a new round.
async fn finish_consents(slice: &Slice<'_>, config: &Config, name: &str) -> Result<bool> {
    let (engine, mut is_given) = (slice.engine, false);
    if !takes_consent(&config.connections[name]) {
        return Ok(false);
    }
    for stored in engine.db.range::<Consent>(&Consent::range(name, CONSENTS_AT_ONCE)).await? {
        let consent = stored.record;
        if let ConsentStep::Answered(code) = &consent.step {
            let taken = engine.administration()?.take_consent(config, name, &consent.redirect_uri, code).await;
            let step = taken.map_or_else(|error| ConsentStep::Failed(error.message), |()| ConsentStep::Connected);
            let mut writes = vec![Write::put(stored.key, &Consent { step: step.clone(), ..consent }, Expect::Anything)];
            if step == ConsentStep::Connected {
                writes.push(Write::delete(Round::item_key(name), Expect::Anything));
                is_given = true;
            }
            slice.commit(writes).await?;
        } else if consent.expires_at <= engine.now() {
            slice.commit(vec![Write::delete(stored.key, Expect::Anything)]).await?;
        }
    }
    Ok(is_given)
}

impl Engine {
    pub(crate) fn administration(&self) -> Result<&dyn Administration> {
        self.connectors.administration().ok_or_else(|| Error::Invalid("this program knows no named systems".into()))
    }

    /// Events are turned away until the subscriptions have the secret's new value.
    pub(crate) async fn plan_upkeep_for_secret(&self, secret: &str) -> Result<()> {
        let Some((_, config)) = self.configs.active().await? else { return Ok(()) };
        for (name, connection) in config.connections.iter().filter(|(_, it)| interval(it).is_some()) {
            let own = connection.webhook.as_ref().map(|webhook| &webhook.secret);
            if matches!(own, Some(WebhookSecret::Named(own)) if own == secret) {
                self.db.commit(&[Write::put(secret_mark_key(name), &self.db.random(), Expect::Anything)]).await?;
                self.plan_upkeep(&config).await?;
            }
        }
        Ok(())
    }

    /// Has the upkeep of each connection that needs any take a look soon.
    pub(crate) async fn plan_upkeep(&self, config: &Config) -> Result<()> {
        for (name, interval) in config.connections.iter().filter_map(|(name, it)| Some((name, interval(it)?))) {
            let soon = self.now() + interval.min(FIRST_LOOK);
            loop {
                let mut update = JobUpdate::read(&self.db, &JobId::Upkeep(name.clone())).await?;
                match &update.job.rest {
                    Some(rest) if rest.until <= soon => break,
                    // The worker that is at it may have read the configuration before this one.
                    None if update.job.is_open() => _ = update.job.ask(Request::Wake, self.now()),
                    _ => {
                        let rest = Rest { until: soon, not_before: None, trouble: None };
                        (update.job.rest, update.job.alarm) = (Some(rest), Some(soon));
                    }
                }
                match self.db.commit(&update.writes()).await.map_err(Error::from) {
                    Err(error) if error.is_conflict() => continue,
                    other => break other.map(drop)?,
                }
            }
        }
        Ok(())
    }
}
