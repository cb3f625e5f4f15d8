//! Answers `link`, `links` and `lookup` in expressions. An expression cannot wait for the store, so it is evaluated
//! with what is known, and again once what it asked for has been fetched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use erpsync_config::Related;

use crate::base::{Config, Digest, Key, Result, Row, Value};
use crate::records::{Dependency, DependencyKind, EntryStatus, Link, PartitionRef, configs};
use crate::runtime::Runtime;
use crate::workers::target::Destination;

/// The most bytes of looked-up rows that are held in memory. It equals the budget of one mapping.
pub(super) const MOST_LOOKED_UP_BYTES: usize = 64 << 20;

enum Fact {
    Link(Box<Link>),
    /// A predicted link, without the remembered values that only the target's answer can tell.
    Foreseen(Box<Link>),
    Row(Option<Row>),
    NoVersion,
}

#[derive(Default)]
pub(crate) struct Facts {
    known: BTreeMap<Dependency, Fact>,
    row_bytes: usize,
}

impl Facts {
    pub(super) fn has(&self, need: &Dependency) -> bool {
        self.known.contains_key(need)
    }

    pub(super) fn link(&self, need: &Dependency) -> Option<&Link> {
        if let Fact::Link(link) = self.known.get(need)? { Some(link) } else { None }
    }

    pub(super) fn foresee(&mut self, need: &Dependency, link: Link) {
        self.known.insert(need.clone(), Fact::Foreseen(link.into()));
    }

    pub(super) fn suppose(&mut self, need: &Dependency, row: Option<Row>) {
        self.known.insert(need.clone(), Fact::Row(row));
    }

    /// Returns `false` if the rows are too large to be held together.
    pub(super) async fn fetch(
        &mut self,
        runtime: &Runtime,
        config: &Config,
        needs: BTreeSet<Dependency>,
    ) -> Result<bool> {
        let needs = Vec::from_iter(needs);
        for needs in needs.chunk_by(|a, b| (a.kind, &a.route, &a.partition) == (b.kind, &b.route, &b.partition)) {
            let place = needs[0].partition_ref();
            let keys = needs.iter().map(|need| need.key.clone()).collect::<Vec<_>>();
            let facts: Vec<Fact> = if needs[0].kind == DependencyKind::Link {
                let target = Destination::bound(runtime, config, place).await?.map_or(Digest(0), |to| to.target);
                runtime.links(place, target, &keys).await?.into_iter().map(|link| Fact::Link(link.into())).collect()
            } else if let version @ Some(_) = runtime.partition(place).await?.version {
                let layers = runtime.latest_layers(place, version).await?;
                let room = MOST_LOOKED_UP_BYTES - self.row_bytes;
                let Some(rows) = runtime.replica.find_within(&layers, &keys, room).await? else { return Ok(false) };
                self.row_bytes += rows.iter().flatten().map(|row| row.json().len()).sum::<usize>();
                rows.into_iter().map(Fact::Row).collect()
            } else {
                keys.iter().map(|_| Fact::NoVersion).collect()
            };
            self.known.extend(needs.iter().cloned().zip(facts));
        }
        Ok(true)
    }
}

/// The first thing that a record has to wait for.
#[derive(Clone)]
pub(crate) struct Blocker {
    pub status: EntryStatus,
    pub message: String,
    /// Whether the record is woken when that arrives. If not, it is tried again after a back-off.
    pub wakes: bool,
}

/// Answers the look-ups of one record, and notes what it depends on.
pub(crate) struct Lookups<'a> {
    config: &'a Config,
    partition: &'a str,
    facts: &'a Facts,
    noted: Mutex<(BTreeSet<Dependency>, Option<Blocker>)>,
}

impl<'a> Lookups<'a> {
    pub(super) fn new(config: &'a Config, partition: &'a str, facts: &'a Facts) -> Self {
        Self { config, partition, facts, noted: Mutex::default() }
    }

    pub(super) fn into_noted(self) -> (BTreeSet<Dependency>, Option<Blocker>) {
        self.noted.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn look_up(&self, kind: DependencyKind, route: &str, key: &Value) -> Result<(Key, Option<&'a Fact>), String> {
        let other = configs::route(self.config, route).map_err(|error| error.to_string())?;
        let (source, partition) = (&other.source, self.config.partition_in(other, self.partition));
        let key =
            Key::of_value(&source.key, key).map_err(|error| format!("{key} names no record of `{route}`: {error}"))?;
        let need = Dependency::new(kind, PartitionRef { route, partition }, key.clone());
        let fact = self.facts.known.get(&need);
        self.noted.lock().unwrap_or_else(PoisonError::into_inner).0.insert(need);
        Ok((key, fact))
    }

    fn lacks(&self, status: EntryStatus, message: String, wakes: bool) -> Value {
        self.noted.lock().unwrap_or_else(PoisonError::into_inner).1.get_or_insert(Blocker { status, message, wakes });
        Value::Null
    }
}

impl Related for Lookups<'_> {
    fn link(&self, route: &str, key: &Value, field: Option<&str>, many: bool) -> Result<Value, String> {
        let (key, fact) = self.look_up(DependencyKind::Link, route, key)?;
        let status = if many { EntryStatus::ChildrenNotSynced } else { EntryStatus::ParentNotSynced };
        let Some(Fact::Link(link) | Fact::Foreseen(link)) = fact else { return Ok(Value::Null) };
        Ok(match (&link.shown, field) {
            (None, _) => self.lacks(status, format!("waits for `{key}` of route `{route}` to reach its target"), true),
            (Some(id), None) => id.clone(),
            (Some(_), Some(field)) => link.remembered.get(field).cloned().unwrap_or_else(|| {
                let fix = match fact {
                    Some(Fact::Foreseen(_)) => "that is sent again, and this follows if the answer has another".into(),
                    _ => format!("its target's answer had none, or `{route}` needs a `remap` since `remember` changed"),
                };
                self.lacks(status, format!("waits for the `{field}` of `{key}` of route `{route}`; {fix}"), true)
            }),
        })
    }

    fn row(&self, route: &str, key: &Value) -> Result<Value, String> {
        Ok(match self.look_up(DependencyKind::Row, route, key)?.1 {
            Some(Fact::Row(Some(row))) => serde_json::from_slice(row.json()).unwrap_or_default(),
            Some(Fact::NoVersion) => {
                let message = format!("waits for the first version of route `{route}`");
                self.lacks(EntryStatus::ParentNotSynced, message, false)
            }
            _ => Value::Null,
        })
    }
}
