//! The upkeep job of a connection: it completes OAuth consents, and keeps tokens and webhook subscriptions alive.

mod subscribing;

use std::time::Duration;

use erpsync_core::config::WebhookSecret;
use erpsync_core::consent::{Consent, ConsentStep};

pub use self::subscribing::SubscriptionView;
use self::subscribing::subscribes_unasked;
pub(crate) use self::subscribing::{PARTITIONS_AT_ONCE, Subscriber, SubscriptionScope};
use crate::base::{
    Config, Deserialize, Digest, Error, Expect, ItemKey, JobId, OutcomeKind, Result, Serialize, Timestamp, Write, json,
};
use crate::runtime::{Runtime, Slice, SliceEnd, Writer};
use crate::workers::activation::{LONGEST_WAIT, adopt_partitions, plan_upkeep, takes_consent, upkeep_interval};

const AFTER_FAILURE: Duration = Duration::from_hours(1);
const CONSENTS_AT_ONCE: usize = 100;

/// One check of all the connection's tokens and subscriptions, which may take several slices.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct UpkeepRound {
    /// A digest of the settings that it checked. A new round is due at once when they change.
    subject: Option<Digest>,
    /// While it is under way: the last partition done, or empty text before the first.
    after: Option<String>,
    first_error: Option<String>,
    pub ended_at: Option<Timestamp>,
    /// The error of the last round that has ended.
    pub error: Option<String>,
}

impl UpkeepRound {
    pub(crate) fn item_key(connection: &str) -> ItemKey {
        ItemKey::new(JobId::Upkeep(connection.to_owned()).to_string(), "round")
    }
}

/// The key of a random value that changes with the webhook's secret, so that no digest of the secret is stored.
fn secret_mark_key(connection: &str) -> ItemKey {
    ItemKey::new(JobId::Upkeep(connection.to_owned()).to_string(), "secret-mark")
}

pub(crate) async fn work(slice: &Slice<'_>, name: &str) -> Result<SliceEnd> {
    let runtime = slice.runtime;
    let (revision, config) = runtime.active_config().await?;
    let Some((connection, interval)) = config.connections.get(name).and_then(|it| Some((it, upkeep_interval(it)?)))
    else {
        return Ok(SliceEnd::Done);
    };
    finish_consents(slice, &config, name).await?;
    if config.obstacle(name, runtime.now()).is_some() {
        return Ok(SliceEnd::idle_until(runtime.now() + LONGEST_WAIT));
    }
    let (scope, url) = (SubscriptionScope::read(runtime, name).await?.0, runtime.webhook_url(&config, name));
    let partitions = if url.is_some() { scope.partitions(runtime, connection) } else { Vec::new() };
    let (topics, mark) = (config.collected_topics(name), runtime.db.get::<u64>(&secret_mark_key(name)).await?);
    let subject = Some(Digest::of_json(&(connection, &url, &topics, &partitions, mark.map(|it| it.record))));
    let mut round: UpkeepRound = runtime.db.record(&UpkeepRound::item_key(name)).await?.unwrap_or_default();
    let due_at = |round: &UpkeepRound| {
        round.ended_at.map(|at| at + if round.error.is_some() { interval.min(AFTER_FAILURE) } else { interval })
    };
    if round.subject != subject || (round.after.is_none() && due_at(&round) <= Some(runtime.now())) {
        (round.subject, round.after, round.first_error) = (subject, Some(String::new()), None);
        if takes_consent(connection) {
            let kept = async { runtime.connectors.consent(&config, name).await?.keep_alive().await }.await;
            round.first_error = kept.err().map(|error| error.message);
        }
        // If only events start runs, nothing else would ever update the list of partitions.
        if subscribes_unasked(runtime, connection)
            && connection.listing.is_some()
            && url.is_some()
            && !topics.is_empty()
        {
            match runtime.listed_partitions(&config, name).await {
                Ok(listed) if adopt_partitions(runtime, name, &connection.url, &listed).await? != revision => {
                    return Ok(SliceEnd::Unfinished);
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
                writes.extend(slice.outcome_event(OutcomeKind::ConnectionNeedsAttention, detail));
            }
            (round.ended_at, round.error) = (Some(runtime.now()), round.first_error.take());
        }
        writes.push(Write::overwrite(UpkeepRound::item_key(name), &round));
        slice.commit(writes).await?;
        // An authorisation code lasts three minutes, and a round can take longer.
        let starts_anew = finish_consents(slice, &config, name).await?;
        if starts_anew || (round.after.is_some() && slice.out_of_time()) {
            return Ok(SliceEnd::Unfinished);
        }
    }
    Ok(SliceEnd::idle_until(due_at(&round).unwrap_or_else(|| runtime.now() + interval)))
}

/// Exchanges authorisation codes for tokens. Returns whether consent was given, after which a new round starts.
async fn finish_consents(slice: &Slice<'_>, config: &Config, name: &str) -> Result<bool> {
    let (runtime, mut is_given) = (slice.runtime, false);
    if !takes_consent(&config.connections[name]) {
        return Ok(false);
    }
    for stored in runtime.db.range::<Consent>(&Consent::range(name, CONSENTS_AT_ONCE)).await? {
        let consent = stored.record;
        if let ConsentStep::Answered(code) = &consent.step {
            let flow = runtime.connectors.consent(config, name).await;
            let taken = async { flow?.exchange(&consent.redirect_uri, code).await }.await;
            let step = taken.map_or_else(|error| ConsentStep::Failed(error.message), |()| ConsentStep::Connected);
            let mut writes = vec![Write::overwrite(stored.key, &Consent { step: step.clone(), ..consent })];
            if step == ConsentStep::Connected {
                writes.push(Write::delete(UpkeepRound::item_key(name), Expect::Anything));
                is_given = true;
            }
            slice.commit(writes).await?;
        } else if consent.expires_at <= runtime.now() {
            slice.commit(vec![Write::delete(stored.key, Expect::Anything)]).await?;
        }
    }
    Ok(is_given)
}

/// Plans upkeep if the secret is a webhook's. Events are rejected until the subscriptions have its new value.
pub(crate) async fn plan_upkeep_for_secret(runtime: &Runtime, secret: &str) -> Result<()> {
    let Some((_, config)) = runtime.configs.active().await? else { return Ok(()) };
    for (name, connection) in config.connections.iter().filter(|(_, it)| upkeep_interval(it).is_some()) {
        let own = connection.webhook.as_ref().map(|webhook| &webhook.secret);
        if matches!(own, Some(WebhookSecret::Named(own)) if own == secret) {
            runtime.db.commit(&[Write::overwrite(secret_mark_key(name), &runtime.db.random())]).await?;
            plan_upkeep(runtime, &config).await?;
        }
    }
    Ok(())
}
