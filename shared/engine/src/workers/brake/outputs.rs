//! All the outputs of a partition's rows: its target, its table, and the routes that it dispatches to.

use crate::base::{Config, Key, RemoteError, Removal, Result, Row, Value};
use crate::records::{Group, Link, PartitionRef, Population, configs};
use crate::runtime::Runtime;
use crate::workers::planning::{DesiredState, DispatchResult, DispatchRules, Planner, TableMapper, Upserts};

pub(super) struct Outputs<'a> {
    runtime: &'a Runtime,
    config: &'a Config,
    place: PartitionRef<'a>,
    pub planner: Option<Planner<'a>>,
    mapper: Option<TableMapper>,
    rules: DispatchRules<'a>,
}

/// What one row becomes in each output.
pub(super) struct RowOutcome<'a> {
    pub desired: Option<DesiredState>,
    removal: Option<&'a Removal>,
    /// Its table row, or null if the row is gone. `None` without a table, or if the mapping fails.
    pub mirrored: Option<Value>,
    pub dispatched: DispatchResult<'a>,
}

impl<'a> Outputs<'a> {
    pub(super) async fn new(runtime: &'a Runtime, config: &'a Config, place: PartitionRef<'a>) -> Result<Self> {
        let route = configs::route(config, place.route)?;
        let planner = Planner::new(runtime, config, place).await?.map(Planner::ignoring_typos);
        let mapper = route.mirror.as_ref().map(|_| TableMapper::new(config, place, Vec::new())).transpose()?;
        Ok(Self { runtime, config, place, planner, mapper, rules: DispatchRules::new(route, place.partition)? })
    }

    pub(super) async fn outcomes(&self, rows: &[Option<Row>]) -> Result<Vec<RowOutcome<'a>>> {
        let mut planned = match &self.planner {
            Some(planner) => planner.all(rows).await?.into_iter(),
            None => Default::default(),
        };
        let outcome = |row: &Option<Row>| {
            let desired = planned.next().map(|planned| planned.desired);
            RowOutcome {
                removal: desired.as_ref().and_then(|desired| self.planner.as_ref()?.removal(desired)),
                desired,
                mirrored: self.mapper.as_ref().and_then(|mapper| match row {
                    Some(row) => serde_json::from_slice(&mapper.json(row).ok()?).ok(),
                    None => Some(Value::Null),
                }),
                dispatched: row.as_ref().map(|row| self.rules.evaluate(row)).unwrap_or_default(),
            }
        };
        Ok(rows.iter().map(outcome).collect())
    }

    pub(super) async fn links(&self, keys: &[Key]) -> Result<Vec<Link>> {
        let Some(planner) = &self.planner else { return Ok(vec![Link::default(); keys.len()]) };
        self.runtime.links(self.place, planner.to.target, keys).await
    }

    pub(super) async fn upserts(&self) -> Result<Option<Upserts>, RemoteError> {
        Upserts::of(self.runtime, self.config, self.place).await
    }

    pub(super) fn updates(&self) -> bool {
        self.planner.as_ref().is_some_and(|planner| planner.target.writes.updates())
    }

    pub(super) fn own(&self, among: Population) -> Group {
        Group::new(self.place, among)
    }

    /// The groups that lose the record: the target's, and those of the routes that it is taken from.
    pub(super) fn losers(&self, before: &RowOutcome<'_>, after: &RowOutcome<'_>, link: &Link) -> Vec<Group> {
        let removes = |outcome: &RowOutcome<'_>| matches!(outcome.removal, Some(Removal::Delete | Removal::Set(_)));
        let only_now = !removes(before) || (before.removal != after.removal && after.removal == Some(&Removal::Delete));
        let mut groups =
            Vec::from_iter((link.may_exist && removes(after) && only_now).then(|| self.own(Population::Delivered)));
        let left = before.dispatched.to.iter().filter(|name| after.is_taken_from(name));
        groups.extend(left.filter_map(|name| Some(Group::new(self.receiver(name)?, Population::Rows))));
        groups
    }

    /// The partition that gets the rows dispatched to a route, if that route still exists and takes them.
    pub(super) fn receiver(&self, name: &str) -> Option<PartitionRef<'a>> {
        let (name, route) = self.config.routes.get_key_value(name).filter(|(_, route)| route.is_ingested())?;
        Some(PartitionRef { route: name, partition: self.config.partition_in(route, self.place.partition) })
    }
}

impl RowOutcome<'_> {
    pub(super) fn is_taken_from(&self, route: &str) -> bool {
        !self.dispatched.to.contains(route) && !self.dispatched.undecided.contains(route)
    }
}
