//! Where a partition's rows end up, and as what: in a target, in a table, and in other routes.

use erpsync_core::Key;
use erpsync_core::config::{Config, Removal};
use erpsync_core::connector::RemoteError;
use erpsync_replica::Row;
use serde_json::Value;

use super::tally::{Among, Group};
use crate::deliver::{Judge, Link, Shape, Upserts, Wanted};
use crate::error::Result;
use crate::partition::Place;
use crate::read::{Rules, Verdict};
use crate::{Engine, configs};

pub(super) struct Outlets<'a> {
    engine: &'a Engine,
    config: &'a Config,
    place: Place<'a>,
    pub judge: Option<Judge<'a>>,
    shape: Option<Shape>,
    rules: Rules<'a>,
}

/// What one row comes to.
pub(super) struct Outcome<'a> {
    pub wanted: Option<Wanted>,
    removal: Option<&'a Removal>,
    /// Null if the row is gone. `None` without a table, or if the mapping fails.
    pub mirrored: Option<Value>,
    pub dispatched: Verdict<'a>,
}

impl<'a> Outlets<'a> {
    pub(super) async fn new(engine: &'a Engine, config: &'a Config, place: Place<'a>) -> Result<Self> {
        let route = configs::route(config, place.route)?;
        let judge = Judge::new(engine, config, place).await?.map(Judge::ignoring_typos);
        let shape = route.mirror.as_ref().map(|_| Shape::new(config, place, Vec::new())).transpose()?;
        Ok(Self { engine, config, place, judge, shape, rules: Rules::new(route, place.partition)? })
    }

    /// `None` stands for a row that is gone.
    pub(super) async fn outcomes(&self, rows: &[Option<Row>]) -> Result<Vec<Outcome<'a>>> {
        let mut judged = match &self.judge {
            Some(judge) => judge.all(rows).await?.into_iter(),
            None => Default::default(),
        };
        let outcome = |row: &Option<Row>| {
            let wanted = judged.next().map(|judged| judged.wanted);
            Outcome {
                removal: self.judge.as_ref().zip(wanted.as_ref()).and_then(|(judge, wanted)| judge.removal(wanted)),
                wanted,
                mirrored: self.shape.as_ref().and_then(|shape| match row {
                    Some(row) => serde_json::from_slice(&shape.json(row).ok()?).ok(),
                    None => Some(Value::Null),
                }),
                dispatched: row.as_ref().map(|row| self.rules.judge(row)).unwrap_or_default(),
            }
        };
        Ok(rows.iter().map(outcome).collect())
    }

    pub(super) async fn links(&self, keys: &[Key]) -> Result<Vec<Link>> {
        let Some(judge) = &self.judge else { return Ok(vec![Link::default(); keys.len()]) };
        let keys: Vec<_> = keys.iter().map(|key| Link::item_key(self.place, judge.to.target, key)).collect();
        let links = self.engine.db.get_many::<Link>(&keys).await?;
        Ok(links.into_iter().map(|link| link.map(|link| link.record).unwrap_or_default()).collect())
    }

    pub(super) async fn upserts(&self) -> Result<Option<Upserts>, RemoteError> {
        Upserts::of(self.engine, self.config, self.place).await
    }

    pub(super) fn updates(&self) -> bool {
        self.judge.as_ref().is_some_and(|judge| judge.target.writes.updates())
    }

    pub(super) fn own(&self, among: Among) -> Group {
        Group::new(self.place, among)
    }

    /// The groups that lose the record: the target's, and those of the routes that it is taken from.
    pub(super) fn losers(&self, before: &Outcome<'_>, after: &Outcome<'_>, link: &Link) -> Vec<Group> {
        let removes = |outcome: &Outcome<'_>| matches!(outcome.removal, Some(Removal::Delete | Removal::Set(_)));
        let only_now = !removes(before) || (before.removal != after.removal && after.removal == Some(&Removal::Delete));
        let mut groups =
            Vec::from_iter((link.may_exist && removes(after) && only_now).then(|| self.own(Among::Delivered)));
        let left = before.dispatched.to.iter().filter(|name| after.is_taken_from(name));
        groups.extend(left.filter_map(|name| Some(Group::new(self.receiver(name)?, Among::Rows))));
        groups
    }

    /// Where the rows go that are dispatched to a route, if it is still there to take them.
    pub(super) fn receiver(&self, name: &str) -> Option<Place<'a>> {
        let (name, route) = self.config.routes.get_key_value(name).filter(|(_, route)| route.is_handed_in())?;
        Some(Place { route: name, partition: self.config.partition_in(route, self.place.partition) })
    }
}

impl Outcome<'_> {
    pub(super) fn is_taken_from(&self, route: &str) -> bool {
        !self.dispatched.to.contains(route) && !self.dispatched.undecided.contains(route)
    }
}
