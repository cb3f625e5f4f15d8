//! Changes which configuration is the draft and which is active, and prepares routes and upkeep for it.
//!
//! Operators do this, and so do runs and upkeep when a system lists other partitions than before.

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::config::{Auth, Listing};
use erpsync_core::configs::SavedConfig;

use crate::base::{
    BackOff, Config, Connection, Error, Expect, IgnoredAny, ItemKey, JobId, JobUpdate, Request, Result, Revisions,
    Write, limits,
};
use crate::error::was_applied;
use crate::records::{PartitionRef, Resumed, RouteRemoval, WebhookLoop};
use crate::runtime::Runtime;
use crate::workers::target::bind_all_links;

const ROLLBACKS_KEPT: usize = 50;
/// How long upkeep waits after an activation, so that it does not delay the command that made it.
const FIRST_LOOK: Duration = Duration::from_secs(60);
pub(crate) const LONGEST_WAIT: Duration = Duration::from_hours(24);

/// Activates a copy of the active configuration, in which a connection has the partitions that its system lists now.
/// `rollback` does not count it as a step. Returns the revision that has them.
pub(crate) async fn adopt_partitions(
    runtime: &Runtime,
    connection: &str,
    url: &str,
    listed: &BTreeSet<String>,
) -> Result<u64> {
    change_revisions(runtime, &RevisionChange::Partitions { connection, url, listed }).await
}

/// Pauses the routes that enter or leave the configuration. It also resets the webhook loops that miss events: those of
/// a route that begins to collect them, and of a partition that leaves.
async fn prepare_routes(runtime: &Runtime, active: &Config, config: &Config) -> Result<()> {
    let names = config.routes.keys().chain(active.routes.keys());
    let differing = names.filter(|name| active.routes.contains_key(*name) != config.routes.contains_key(*name));
    let mut removed: Vec<ItemKey> = differing.map(|name| Resumed::item_key(name)).collect();
    for name in config.routes.keys().filter(|name| config.has_loop(name) && !has_same_loop(active, config, name)) {
        let loops = runtime.db.range::<IgnoredAny>(&WebhookLoop::of_route(name, Listing::MOST_PARTITIONS)).await?;
        removed.extend(loops.into_iter().map(|stored| stored.key));
    }
    for name in active.routes.keys().filter(|name| active.has_loop(name) && has_same_loop(config, active, name)) {
        let partitions = |config: &Config| {
            BTreeSet::from_iter(config.connections[&config.routes[name].source.connection].partitions.clone())
        };
        let left = &partitions(active) - &partitions(config);
        removed.extend(left.iter().map(|partition| WebhookLoop::item_key(PartitionRef { route: name, partition })));
    }
    let leaving = active.routes.keys().filter(|name| !config.routes.contains_key(*name));
    let mut writes: Vec<Write> = leaving.map(|name| RouteRemoval::write(name, runtime.now())).collect();
    writes.extend(removed.into_iter().map(|key| Write::delete(key, Expect::Anything)));
    for writes in writes.chunks(limits::WRITES_PER_COMMIT) {
        runtime.db.commit(writes).await?;
    }
    Ok(())
}

/// Stores a configuration under the first free number from `revision` on. It has a commit of its own, so that
/// neither a reader nor a restore finds the number in use without it.
async fn store_config(runtime: &Runtime, saved: &SavedConfig, mut revision: u64) -> Result<u64> {
    while runtime.has_any(SavedConfig::parts(revision)).await?
        || !was_applied(runtime.db.commit(&saved.writes(revision)).await)?
    {
        revision += 1;
    }
    Ok(revision)
}

/// Applies the change, and returns the revision that it made the draft or the active one.
pub(crate) async fn change_revisions(runtime: &Runtime, change: &RevisionChange<'_>) -> Result<u64> {
    if !matches!(change, RevisionChange::Draft(_) | RevisionChange::Partitions { .. }) {
        bind_all_links(runtime).await?;
    }
    retry_on_conflict!(async {
        let stored = runtime.db.get::<Revisions>(&Revisions::item_key()).await?;
        let mut revisions = stored.as_ref().map(|stored| stored.record.clone()).unwrap_or_default();
        let mut saved = match (change, revisions.draft, revisions.active) {
            (RevisionChange::Draft(saved) | RevisionChange::ActivateNew(saved), ..) => saved.clone(),
            (RevisionChange::ActivateDraft(Some(seen)), draft, _) if draft != Some(*seen) => {
                return Err(Error::Invalid(format!("configuration {seen} is no longer the draft; plan again")));
            }
            (RevisionChange::Rollback(Some(seen)), ..) if revisions.earlier.last() != Some(seen) => {
                let why = format!("configuration {seen} is no longer the one to go back to; look at the history");
                return Err(Error::Invalid(why));
            }
            (RevisionChange::ActivateDraft(_), None, Some(active)) => return Ok(active),
            (RevisionChange::ActivateDraft(_), Some(revision), _)
            | (RevisionChange::Partitions { .. }, _, Some(revision)) => runtime.configs.saved(revision).await?,
            (RevisionChange::ActivateDraft(_) | RevisionChange::Partitions { .. }, ..) => {
                return Err(Error::Invalid("there is no draft to activate; run `erpsync apply` first".into()));
            }
            (RevisionChange::Rollback(_), ..) => {
                let nothing = || Error::Invalid("there is no earlier configuration to go back to".into());
                runtime.configs.saved(revisions.earlier.pop().ok_or_else(nothing)?).await?
            }
        };
        let (as_stored, mut before) = (saved.config.clone(), None);
        let is_blocked =
            |name: &&String| as_stored.routes.contains_key(*name) && !matches!(change, RevisionChange::Draft(_));
        if let Some(name) = revisions.purging.iter().find(is_blocked) {
            return Err(Error::Invalid(format!(
                "route `{name}` is being purged; `erpsync purge {name}` waits for the end, and then it can be added again"
            )));
        }
        if let Some(active) = revisions.active {
            let config = runtime.config(active).await?;
            saved.config.carry_partitions_from(&config);
            match change {
                RevisionChange::Draft(_) => {}
                RevisionChange::Partitions { connection, url, listed } => {
                    let same = saved.config.connections.get_mut(*connection).filter(|it| it.url == *url);
                    same.into_iter().for_each(|connection| connection.adopt_partitions(listed));
                    if saved.config == as_stored {
                        return Ok(active);
                    }
                }
                _ => prepare_routes(runtime, &config, &saved.config).await?,
            }
            before = Some(config);
        }
        let is_usable = |draft: &u64| Some(*draft) > revisions.active && saved.config == as_stored;
        let draft = revisions.draft.filter(|_| matches!(change, RevisionChange::ActivateDraft(_))).filter(is_usable);
        let revision = match draft {
            Some(draft) => draft,
            None => store_config(runtime, &saved, revisions.latest + 1).await?,
        };
        let mut writes = Vec::new();
        revisions.latest = revisions.latest.max(revision);
        match change {
            RevisionChange::Draft(_) => revisions.draft = Some(revision),
            RevisionChange::Partitions { .. } => revisions.active = Some(revision),
            RevisionChange::Rollback(_) => {
                (revisions.active, revisions.activated_at) = (Some(revision), Some(runtime.now()))
            }
            RevisionChange::ActivateNew(_) | RevisionChange::ActivateDraft(_) => {
                revisions.earlier.extend(revisions.active.replace(revision));
                revisions.earlier.drain(..revisions.earlier.len().saturating_sub(ROLLBACKS_KEPT));
                (revisions.draft, revisions.activated_at) = (None, Some(runtime.now()));
            }
        }
        if !matches!(change, RevisionChange::Draft(_)) {
            writes.extend(runtime.tasks_of_activation(before.as_deref(), &saved.config, revision));
        }
        writes.push(Write::put(Revisions::item_key(), &revisions, Expect::unchanged(stored.as_ref())));
        runtime.db.commit(&writes).await?;
        if !matches!(change, RevisionChange::Draft(_)) {
            plan_upkeep(runtime, &saved.config).await?;
        }
        Ok(revision)
    })
}

pub(crate) enum RevisionChange<'a> {
    /// Saves a draft.
    Draft(SavedConfig),
    /// Saves a configuration and activates it.
    ActivateNew(SavedConfig),
    /// Like `Rollback`, it may name the revision that the person saw, and then fails if that has changed.
    ActivateDraft(Option<u64>),
    /// Activates a copy of the configuration that was active before.
    Rollback(Option<u64>),
    /// Activates a copy of the active configuration with the partitions that a system lists now.
    Partitions { connection: &'a str, url: &'a str, listed: &'a BTreeSet<String> },
}

fn has_same_loop(active: &Config, config: &Config, name: &str) -> bool {
    let source = |config: &Config| {
        let route = &config.routes[name];
        let connection = &route.source.connection;
        (connection.clone(), config.connections[connection].url.clone(), route.entity(name).to_owned())
    };
    active.has_loop(name) && source(active) == source(config)
}

/// Makes the upkeep job run soon for each connection that needs one.
pub(crate) async fn plan_upkeep(runtime: &Runtime, config: &Config) -> Result<()> {
    for (name, interval) in config.connections.iter().filter_map(|(name, it)| Some((name, upkeep_interval(it)?))) {
        let soon = runtime.now() + interval.min(FIRST_LOOK);
        retry_on_conflict!(async {
            let mut update = JobUpdate::read(&runtime.db, &JobId::Upkeep(name.clone())).await?;
            match &update.job.back_off {
                Some(back_off) if back_off.until <= soon => return Ok(()),
                // The worker that is running it may have read the previous configuration.
                None if update.job.is_open() => _ = update.job.submit(Request::Wake, runtime.now()),
                _ => {
                    let back_off = BackOff { until: soon, not_before: None, trouble: None };
                    (update.job.back_off, update.job.alarm) = (Some(back_off), Some(soon));
                }
            }
            runtime.db.commit(&update.writes()).await?;
            Ok(())
        })?;
    }
    Ok(())
}

pub(crate) fn takes_consent(connection: &Connection) -> bool {
    matches!(connection.auth, Some(Auth::Consent { .. }))
}

/// The time between rounds, if the connection needs any.
pub(crate) fn upkeep_interval(connection: &Connection) -> Option<Duration> {
    let subscriptions = connection.webhook.as_ref().and_then(|webhook| webhook.check_every);
    subscriptions.or(takes_consent(connection).then_some(LONGEST_WAIT))
}
