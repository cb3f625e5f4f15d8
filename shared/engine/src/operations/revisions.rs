//! Which configuration is the draft, and which is active.

use std::collections::BTreeSet;

use erpsync_core::config::{Config, Listing};
use erpsync_core::configs::{Revisions, SavedConfig};
use erpsync_core::store::{Expect, ItemKey, StoreError, Write, limits};
use serde::de::IgnoredAny;

use super::{Applied, ConfigFile};
use crate::Engine;
use crate::error::{Error, Result};
use crate::loops::Loop;
use crate::partition::Place;
use crate::retention::Removed;
use crate::switch::Resumed;

const ROLLBACKS_KEPT: usize = 50;
/// One commit stores a configuration. The rest of it is for the partitions that systems list.
const STORED_BYTES: usize = limits::BYTES_PER_COMMIT - 400_000;

enum Change<'a> {
    Draft(SavedConfig),
    ActivateNew(SavedConfig),
    /// Each with the revision that the person saw, and means.
    ActivateDraft(Option<u64>),
    Rollback(Option<u64>),
    Partitions {
        connection: &'a str,
        url: &'a str,
        listed: &'a BTreeSet<String>,
    },
}

impl Engine {
    pub(super) async fn save_config(&self, file: &ConfigFile, config: Config, activate: bool) -> Result<u64> {
        let ConfigFile { name, text, files } = file.clone();
        let saved = SavedConfig { file: name, text, files, applied_at: self.now(), config };
        let bytes: usize = saved.writes(0).iter().map(Write::size).sum();
        if bytes > STORED_BYTES {
            return Err(Error::Invalid(format!(
                "with its files, the configuration takes {bytes} bytes to store, and the limit is {STORED_BYTES}"
            )));
        }
        let change = if activate { Change::ActivateNew(saved) } else { Change::Draft(saved) };
        self.change_revisions(&change).await
    }

    /// Makes the draft the active configuration. Without a draft, the active one stays.
    pub async fn activate(&self, seen: Option<u64>) -> Result<Applied> {
        let revision = self.change_revisions(&Change::ActivateDraft(seen)).await?;
        Ok(Applied { revision, active: true, warnings: Vec::new() })
    }

    /// Activates a copy of the configuration that was active before. Each call goes one further back.
    pub async fn rollback(&self, seen: Option<u64>) -> Result<Applied> {
        let revision = self.change_revisions(&Change::Rollback(seen)).await?;
        Ok(Applied { revision, active: true, warnings: Vec::new() })
    }

    /// Activates a copy of the active configuration, in which a connection has the partitions that its
    /// system lists now. `rollback` does not count it as a step. Gives the revision that has them.
    pub(crate) async fn adopt_partitions(&self, connection: &str, url: &str, listed: &BTreeSet<String>) -> Result<u64> {
        self.change_revisions(&Change::Partitions { connection, url, listed }).await
    }

    /// A route that leaves the configuration stops, and one that enters it is paused. One that begins to
    /// collect events has missed those before, and a partition that leaves misses those after.
    async fn prepare_routes(&self, active: &Config, config: &Config) -> Result<()> {
        let names = config.routes.keys().chain(active.routes.keys());
        let differing = names.filter(|name| active.routes.contains_key(*name) != config.routes.contains_key(*name));
        let mut removed: Vec<ItemKey> = differing.map(|name| Resumed::item_key(name)).collect();
        for name in config.routes.keys().filter(|name| config.has_loop(name) && !has_same_loop(active, config, name)) {
            let loops = self.db.range::<IgnoredAny>(&Loop::of_route(name, Listing::MOST_PARTITIONS)).await?;
            removed.extend(loops.into_iter().map(|stored| stored.key));
        }
        for name in active.routes.keys().filter(|name| active.has_loop(name) && has_same_loop(config, active, name)) {
            let partitions = |config: &Config| {
                BTreeSet::from_iter(config.connections[&config.routes[name].source.connection].partitions.clone())
            };
            let left = &partitions(active) - &partitions(config);
            removed.extend(left.iter().map(|partition| Loop::item_key(Place { route: name, partition })));
        }
        let leaving = active.routes.keys().filter(|name| !config.routes.contains_key(*name));
        let mut writes: Vec<Write> = leaving.map(|name| Removed::write(name, self.now())).collect();
        writes.extend(removed.into_iter().map(|key| Write::delete(key, Expect::Anything)));
        for writes in writes.chunks(limits::WRITES_PER_COMMIT) {
            self.db.commit(writes).await?;
        }
        Ok(())
    }

    /// Stores a configuration under the first free number from `revision` on. It has a commit of its own, so that
    /// neither a reader nor a restore finds the number in use without it.
    async fn store_config(&self, saved: &SavedConfig, mut revision: u64) -> Result<u64> {
        loop {
            if !self.has_any(SavedConfig::parts(revision)).await? {
                match self.db.commit(&saved.writes(revision)).await {
                    Err(StoreError::Unexpected { .. }) => {}
                    other => return Ok(other.map(|_| revision)?),
                }
            }
            revision += 1;
        }
    }

    /// Gives the revision that the change is about.
    async fn change_revisions(&self, change: &Change<'_>) -> Result<u64> {
        if !matches!(change, Change::Draft(_) | Change::Partitions { .. }) {
            self.bind_all_links().await?;
        }
        loop {
            let stored = self.db.get::<Revisions>(&Revisions::item_key()).await?;
            let mut revisions = stored.as_ref().map(|stored| stored.record.clone()).unwrap_or_default();
            let mut saved = match (change, revisions.draft, revisions.active) {
                (Change::Draft(saved) | Change::ActivateNew(saved), ..) => saved.clone(),
                (Change::ActivateDraft(Some(seen)), draft, _) if draft != Some(*seen) => {
                    return Err(Error::Invalid(format!("configuration {seen} is no longer the draft; plan again")));
                }
                (Change::Rollback(Some(seen)), ..) if revisions.earlier.last() != Some(seen) => {
                    let why = format!("configuration {seen} is no longer the one to go back to; look at the history");
                    return Err(Error::Invalid(why));
                }
                (Change::ActivateDraft(_), None, Some(active)) => return Ok(active),
                (Change::ActivateDraft(_), Some(revision), _) | (Change::Partitions { .. }, _, Some(revision)) => {
                    self.configs.saved(revision).await?
                }
                (Change::ActivateDraft(_) | Change::Partitions { .. }, ..) => {
                    return Err(Error::Invalid("there is no draft to activate; run `erpsync apply` first".into()));
                }
                (Change::Rollback(_), ..) => {
                    let nothing = || Error::Invalid("there is no earlier configuration to go back to".into());
                    self.configs.saved(revisions.earlier.pop().ok_or_else(nothing)?).await?
                }
            };
            let (as_stored, mut before) = (saved.config.clone(), None);
            let is_blocked =
                |name: &&String| as_stored.routes.contains_key(*name) && !matches!(change, Change::Draft(_));
            if let Some(name) = revisions.purging.iter().find(is_blocked) {
                return Err(Error::Invalid(format!(
                    "route `{name}` is being purged; `erpsync purge {name}` waits for the end, and then it can be added again"
                )));
            }
            if let Some(active) = revisions.active {
                let config = self.config(active).await?;
                saved.config.carry_partitions_from(&config);
                match change {
                    Change::Draft(_) => {}
                    Change::Partitions { connection, url, listed } => {
                        let same = saved.config.connections.get_mut(*connection).filter(|it| it.url == *url);
                        same.into_iter().for_each(|connection| connection.adopt_partitions(listed));
                        if saved.config == as_stored {
                            return Ok(active);
                        }
                    }
                    _ => self.prepare_routes(&config, &saved.config).await?,
                }
                before = Some(config);
            }
            let is_usable = |draft: &u64| Some(*draft) > revisions.active && saved.config == as_stored;
            let draft = revisions.draft.filter(|_| matches!(change, Change::ActivateDraft(_))).filter(is_usable);
            let revision = match draft {
                Some(draft) => draft,
                None => self.store_config(&saved, revisions.latest + 1).await?,
            };
            let mut writes = Vec::new();
            revisions.latest = revisions.latest.max(revision);
            match change {
                Change::Draft(_) => revisions.draft = Some(revision),
                Change::Partitions { .. } => revisions.active = Some(revision),
                Change::Rollback(_) => (revisions.active, revisions.activated_at) = (Some(revision), Some(self.now())),
                Change::ActivateNew(_) | Change::ActivateDraft(_) => {
                    revisions.earlier.extend(revisions.active.replace(revision));
                    revisions.earlier.drain(..revisions.earlier.len().saturating_sub(ROLLBACKS_KEPT));
                    (revisions.draft, revisions.activated_at) = (None, Some(self.now()));
                }
            }
            if !matches!(change, Change::Draft(_)) {
                writes.extend(self.chores_of_activation(before.as_deref(), &saved.config, revision));
            }
            writes.push(Write::put(Revisions::item_key(), &revisions, Expect::unchanged(stored.as_ref())));
            match self.db.commit(&writes).await {
                Err(StoreError::Unexpected { .. }) => continue,
                other => other?,
            };
            if !matches!(change, Change::Draft(_)) {
                self.plan_upkeep(&saved.config).await?;
            }
            return Ok(revision);
        }
    }
}

fn has_same_loop(active: &Config, config: &Config, name: &str) -> bool {
    let source = |config: &Config| {
        let route = &config.routes[name];
        let connection = &route.source.connection;
        (connection.clone(), config.connections[connection].url.clone(), route.entity(name).to_owned())
    };
    active.has_loop(name) && source(active) == source(config)
}
