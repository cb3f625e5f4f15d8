//! Stops a read whose rows have other keys than before, where a target would then create its records again.

use std::collections::BTreeSet;

use erpsync_replica::{Layer, Row};

use super::approach::source_digest;
use super::queueing::next_rows;
use super::{Reader, Stop};
use crate::deliver::Survey;
use crate::error::Result;

impl Reader<'_> {
    /// No version gets the new keys, so changing the key back leaves nothing to undo.
    pub(super) async fn refuse_new_keys(&self, absent: &Layer) -> Result<(), Stop> {
        if self.progress.counts.inserted == 0 || self.state.source == Some(source_digest(self.config, self.route)) {
            return Ok(());
        }
        let mut scan = self.engine.replica.scan(std::slice::from_ref(absent), None).await?;
        // The stored rows lack a key field that is new. If some keys stay, it has only been renamed.
        let none_stays = absent.rows() == self.state.rows;
        let has_other_key = |row: &Row| self.key_of(row.json()).map_or(none_stays, |key| key != row.key());
        if !next_rows(&mut scan).await?.is_some_and(|rows| rows.iter().any(has_other_key)) {
            return Ok(());
        }
        let Some(doubling) = self.route_that_would_double().await? else { return Ok(()) };
        let route = self.place.route;
        let otherwise = if doubling == route {
            " If it can have none, add --baseline to that run, while the source gets no new rows."
        } else {
            ""
        };
        Err(Stop::BadRows(format!(
            "`source.key` has changed, and route `{doubling}` has no `find` or `match`, so it would create every \
             record again. Nothing was stored or sent. Change the key back, and run. To change it after that, pause \
             the route, give `{doubling}` a `find` or `match` along with the new key, and run \
             `erpsync link reset {doubling} --force` and `erpsync run {route} --allow-deletes`.{otherwise}"
        )))
    }

    /// This route, or one that gets its rows by dispatch, if that has links and cannot find its records.
    async fn route_that_would_double(&self) -> Result<Option<String>> {
        let mut open = vec![(self.place.route.to_owned(), self.place.partition.to_owned())];
        let mut seen = BTreeSet::new();
        while let Some((name, partition)) = open.pop() {
            if Survey::new(self.engine, self.config, &name).await?.depends_on_links(&partition).await? {
                return Ok(Some(name));
            }
            for receiver in self.config.routes[&name].dispatches_to() {
                let theirs = self.config.partition_in(&self.config.routes[&receiver], &partition).to_owned();
                if seen.insert(receiver.clone()) {
                    open.push((receiver, theirs));
                }
            }
        }
        Ok(None)
    }
}
