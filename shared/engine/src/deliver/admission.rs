//! A pass sends a partition's records only to the target that its links are bound to.

use erpsync_core::Digest;
use erpsync_core::store::Write;

use super::binding::{Binding, Site};
use super::standing::{State, Survey};
use super::{FIRST_PAUSE, LONGEST_PAUSE, Pass};
use crate::error::Result;
use crate::partition::Place;

/// The links and the address that a partition may be delivered with.
#[derive(PartialEq)]
pub(super) struct Admission(Digest, Option<Site>);

impl Pass<'_> {
    /// `None` if the partition's entries have to wait.
    ///
    /// Only the lane's worker lets a binding follow a target by itself, so no record is under way when it finds that
    /// there are no links to ask about.
    pub(super) async fn admit(&self, place: Place<'_>) -> Result<Option<Admission>> {
        let engine = self.slice.engine;
        let survey = Survey::new(engine, self.config, place.route).await?;
        let wait = loop {
            let Some((standing, expect)) = survey.to_change(place.partition).await? else { return Ok(None) };
            // A secret may be set back at any time, and nobody tells the lane.
            if standing.hold().is_some()
                || engine.hold_of_parents(self.config, place.route, &[place.partition]).await?.is_some()
            {
                break LONGEST_PAUSE;
            }
            if standing.state != State::Same && !survey.is_current(place.partition, &standing).await? {
                break FIRST_PAUSE;
            }
            if standing.site.is_some() && standing.stored.as_ref() != Some(standing.binding()) {
                match self.slice.commit(vec![Write::put(Binding::item_key(place), standing.binding(), expect)]).await {
                    Err(error) if error.is_conflict() => continue,
                    other => other?,
                }
            }
            return Ok(Some(Admission(standing.links(), standing.site)));
        };
        self.health.note_due(Some(self.now() + wait));
        Ok(None)
    }

    /// Whether neither a secret nor a person has changed the target since, as they can while it is being opened.
    pub(super) async fn still_admits(&self, place: Place<'_>, admission: Admission) -> Result<bool> {
        let standing = Survey::new(self.slice.engine, self.config, place.route).await?.one(place.partition).await?;
        let holds = standing.is_some_and(|it| it.state == State::Same && Admission(it.links(), it.site) == admission);
        self.health.note_due((!holds).then(|| self.now() + FIRST_PAUSE));
        Ok(holds)
    }
}
