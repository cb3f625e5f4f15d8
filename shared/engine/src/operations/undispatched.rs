//! Strays as a part of the queue. Lists and mends take them after a route's entries.

use erpsync_core::Key;
use erpsync_core::config::Route;
use erpsync_core::store::{Expect, StoreError, Stored, Write};

use super::cause::cause;
use super::{EntryFilter, EntryView, Listing, Mended};
use crate::deliver::{EntryStatus, EntryType};
use crate::error::Result;
use crate::handed::Handed;
use crate::jobs::Writer;
use crate::partition::{Dispatched, Place};
use crate::strays::{Admission, Stray};
use crate::{Engine, configs};

/// How an `after` begins once the entries have ended. No partition's name does.
const AMONG_STRAYS: &str = "\t";

/// Each takes a commit, and may have its content in a file.
const STRAYS_PER_CALL: usize = 100;

pub(super) fn is_among_strays(after: Option<&String>) -> bool {
    after.is_some_and(|after| after.starts_with(AMONG_STRAYS))
}

pub(super) struct Found {
    pub stored: Stored<Stray>,
    pub skipped: bool,
}

impl Found {
    pub(super) fn status(&self) -> EntryStatus {
        if self.skipped { EntryStatus::Skip } else { EntryStatus::Undispatched }
    }

    pub(super) fn view(&self, name: &str, route: &Route) -> EntryView {
        let stray = &self.stored.record;
        EntryView {
            route: name.to_owned(),
            partition: stray.partition.clone(),
            key: stray.key.clone(),
            kind: EntryType::Synchronize,
            lane: route.lane_name().map(str::to_owned),
            priority: route.priority,
            status: self.status(),
            attempts: 0,
            parked: !self.skipped,
            error: Some(stray.error.clone()),
            cause: Some(cause(&stray.error, &stray.key, &[], "")),
            label: stray.label.clone(),
            queued_at: stray.since,
            tried_at: None,
            retry_at: None,
        }
    }

    fn place<'a>(&'a self, route: &'a str) -> Place<'a> {
        Place { route, partition: &self.stored.record.partition }
    }

    fn removal(&self) -> Write {
        Write::delete(self.stored.key.clone(), Expect::Revision(self.stored.revision))
    }
}

impl Engine {
    pub(super) async fn stray(&self, place: Place<'_>, key: &Key) -> Result<Option<Found>> {
        let stored = self.db.get_many(&[Stray::item_key(place, key), Stray::skipped_key(place, key)]).await?;
        Ok(stored.into_iter().zip([false, true]).find_map(|(stored, skipped)| Some(Found { stored: stored?, skipped })))
    }

    /// An `after` that is among the entries starts at the first stray.
    pub(super) async fn matching_strays(
        &self,
        route: &str,
        filter: &EntryFilter,
        skipped: bool,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Listing<Found>> {
        let status = if skipped { EntryStatus::Skip } else { EntryStatus::Undispatched };
        if filter.status.is_some_and(|wanted| wanted != status) {
            return Ok(Listing { items: Vec::new(), next: None });
        } else if limit == 0 {
            return Ok(Listing { items: Vec::new(), next: Some(AMONG_STRAYS.to_owned()) });
        }
        let after = after.and_then(|after| after.strip_prefix(AMONG_STRAYS)).filter(|after| !after.is_empty());
        let (partition, after) = (filter.partition.as_deref(), after.map(str::to_owned));
        let Listing { items, next } = if skipped {
            let range = Stray::skipped_range(route, partition, after, limit);
            self.selected::<Stray>(route, filter, range, Stray::skipped_key).await?
        } else {
            self.selected(route, filter, Stray::range(route, partition, after, limit), Stray::item_key).await?
        };
        let items = items.into_iter().filter(|stored| filter.takes(status, !skipped, Some(&stored.record.error)));
        Ok(Listing {
            items: items.map(|stored| Found { stored, skipped }).collect(),
            next: next.map(|next| format!("{AMONG_STRAYS}{next}")),
        })
    }

    pub(super) async fn skip_strays(&self, route: &str, filter: &EntryFilter, after: Option<&str>) -> Result<Mended> {
        let Listing { items, next } = self.matching_strays(route, filter, false, after, STRAYS_PER_CALL).await?;
        let mut mended = Mended { next, ..Mended::default() };
        for found in items {
            let stray = Stray { since: self.now(), ..found.stored.record.clone() };
            let skipped = Write::put(Stray::skipped_key(found.place(route), &stray.key), &stray, Expect::Anything);
            mended.entries += u64::from(self.commit_unless_changed(&[found.removal(), skipped]).await?);
        }
        Ok(mended)
    }

    /// An item that is a row by now goes into the inbox. A row is judged by the next pass, if the rules have changed.
    pub(super) async fn retry_strays(&self, name: &str, filter: &EntryFilter, after: Option<&str>) -> Result<Mended> {
        let (_, config) = self.active_config().await?;
        let route = configs::route(&config, name)?;
        let mut part = self.matching_strays(name, filter, false, after, STRAYS_PER_CALL).await?;
        if filter.status == Some(EntryStatus::Skip) || !filter.keys.is_empty() {
            let skipped = self.matching_strays(name, filter, true, after, STRAYS_PER_CALL).await?;
            part.items.extend(skipped.items);
            part.next = part.next.or(skipped.next);
        }
        let mut mended = Mended { entries: part.items.len() as u64, unchanged: 0, next: part.next };
        for found in part.items {
            let (place, mut stray) = (found.place(name), found.stored.record.clone());
            let is_free = match stray.content.clone() {
                None => route.dispatch.is_empty(),
                Some(_) if !route.is_handed_in() => false,
                Some(content) => match Admission::new(route).row(&self.content(content).await?) {
                    Ok(row) => {
                        let record = Handed::Row(self.keep_content(name, row.json()).await?);
                        Writer::Operator(self).hand_in_from(stray.from.as_deref(), place, vec![record]).await?;
                        true
                    }
                    Err(error) => {
                        stray.error = error;
                        false
                    }
                },
            };
            if is_free {
                self.commit_unless_changed(&[found.removal()]).await?;
                continue;
            }
            let is_judged_again =
                stray.content.is_none() && self.partition(place).await?.dispatched != Dispatched::of(route);
            mended.unchanged += u64::from(!is_judged_again);
            let parked = |expect| Write::put(Stray::item_key(place, &stray.key), &stray, expect);
            if found.skipped {
                self.commit_unless_changed(&[found.removal(), parked(Expect::Anything)]).await?;
            } else if stray.error != found.stored.record.error {
                self.commit_unless_changed(&[parked(Expect::Revision(found.stored.revision))]).await?;
            }
        }
        Ok(mended)
    }

    /// A stray that has changed meanwhile has been judged anew, and is no longer the one that was meant.
    async fn commit_unless_changed(&self, writes: &[Write]) -> Result<bool> {
        match self.db.commit(writes).await {
            Ok(_) => Ok(true),
            Err(StoreError::Unexpected { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
