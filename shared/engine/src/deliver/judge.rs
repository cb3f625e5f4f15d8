//! What the target should hold for a row. Delivery, the join with links and `trace` all ask here.

use std::collections::BTreeSet;

use erpsync_config::{Scope, Template};
use erpsync_core::Digest;
use erpsync_core::config::{Config, Removal, Route, Target};
use erpsync_core::store::{Write, limits};
use erpsync_replica::Row;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::aside::Ground;
use super::dependents::Need;
use super::destination::{Bound, Destination};
use super::entry::EntryStatus;
use super::payload::{Mapper, Payload};
use super::related::{Facts, Lack, MOST_LOOKED_UP_BYTES, Questions};
use crate::error::{Error, Result};
use crate::jobs::Slice;
use crate::partition::Place;
use crate::{Engine, configs};

/// How often the key of a `link` or `lookup` may come out of another one's answer.
const MOST_ROUNDS: usize = 32;
const MOST_NEEDS: usize = 10_000;

pub(crate) enum Wanted {
    Payload(Payload),
    Gone,
    Unreleased,
    Skipped,
    /// Another record must come first.
    Waits(Lack),
    Unfit {
        status: EntryStatus,
        message: String,
    },
}

pub(crate) struct Judged {
    pub wanted: Wanted,
    needs: BTreeSet<Need>,
}

pub(crate) struct Judge<'a> {
    engine: &'a Engine,
    config: &'a Config,
    pub place: Place<'a>,
    route: &'a Route,
    pub target: &'a Target,
    pub to: Bound,
    mapper: Mapper,
    skip: Option<Template>,
    released: Option<Template>,
}

impl<'a> Judge<'a> {
    /// `None` for a route without a target.
    pub(crate) async fn new(engine: &'a Engine, config: &'a Config, place: Place<'a>) -> Result<Option<Self>> {
        let route = configs::route(config, place.route)?;
        let Some(target) = &route.target else { return Ok(None) };
        let Some(to) = Destination::bound(engine, config, place).await? else { return Ok(None) };
        let parse = |text: &Option<String>| {
            text.as_deref().map(Template::parse).transpose().map_err(|error| Error::Invalid(error.to_string()))
        };
        let (skip, released) = (parse(&route.skip)?, parse(&route.released)?);
        Ok(Some(Self { engine, config, place, route, target, to, mapper: Mapper::new(route, target)?, skip, released }))
    }

    /// `None` stands for a row that is gone.
    pub(crate) async fn all(&self, rows: &[Option<Row>]) -> Result<Vec<Judged>> {
        let (mut judged, mut at_once) = (Vec::new(), rows.len());
        while judged.len() < rows.len() {
            let part = &rows[judged.len()..rows.len().min(judged.len() + at_once)];
            match self.together(part).await? {
                Some(part) => judged.extend(part),
                None if part.len() > 1 => at_once = part.len() / 2,
                None => judged.push(Judged::unfit(format!(
                    "the rows that it looks up have more than {} MiB; have their route read fewer `fields`",
                    MOST_LOOKED_UP_BYTES >> 20
                ))),
            }
        }
        Ok(judged)
    }

    /// `None` if what these rows look up is too large to be held at once.
    async fn together(&self, rows: &[Option<Row>]) -> Result<Option<Vec<Judged>>> {
        let mut facts = Facts::default();
        let mut judged: Vec<Judged> = rows.iter().map(|row| self.one(row.as_ref(), &facts)).collect();
        for round in 0.. {
            let open: Vec<usize> =
                (0..rows.len()).filter(|&at| judged[at].needs.iter().any(|need| !facts.has(need))).collect();
            if open.is_empty() || round == MOST_ROUNDS {
                let message = format!("`link` and `lookup` are nested more than {MOST_ROUNDS} deep");
                open.into_iter().for_each(|at| judged[at] = Judged::unfit(message.clone()));
                break;
            }
            let unknown =
                open.iter().flat_map(|&at| &judged[at].needs).filter(|need| !facts.has(need)).cloned().collect();
            if !facts.fetch(self.engine, self.config, unknown).await? {
                return Ok(None);
            }
            open.into_iter().for_each(|at| judged[at] = self.one(rows[at].as_ref(), &facts));
        }
        Ok(Some(judged))
    }

    /// Judges on facts that were read after the rows were stored as their dependents, so no change is missed.
    pub(super) async fn all_registered(&self, slice: &Slice<'_>, rows: &[Option<Row>]) -> Result<Vec<Judged>> {
        loop {
            let judged = self.all(rows).await?;
            let missing: Vec<Write> = self.unregistered(rows, &judged).await?.into_iter().flatten().collect();
            if missing.is_empty() {
                return Ok(judged);
            }
            for writes in missing.chunks(limits::WRITES_PER_COMMIT - 1) {
                slice.commit(writes.to_vec()).await?;
            }
        }
    }

    /// For each row, the writes that it lacks to be known as a dependent of all that it read.
    pub(super) async fn unregistered(&self, rows: &[Option<Row>], judged: &[Judged]) -> Result<Vec<Vec<Write>>> {
        let of_row = |(row, judged): (&Option<Row>, &Judged)| -> Vec<Write> {
            judged.needs.iter().filter_map(|need| Some(need.registration(self.place, &row.as_ref()?.key()))).collect()
        };
        let mut writes: Vec<Vec<Write>> = rows.iter().zip(judged).map(of_row).collect();
        let keys: Vec<_> = writes.iter().flatten().map(|write| write.key.clone()).collect();
        if !keys.is_empty() {
            let mut stored = self.engine.db.get_many::<IgnoredAny>(&keys).await?.into_iter();
            writes.iter_mut().for_each(|writes| writes.retain(|_| stored.next().flatten().is_none()));
        }
        Ok(writes)
    }

    fn one(&self, row: Option<&Row>, facts: &Facts) -> Judged {
        let Some(row) = row else { return Judged { wanted: Wanted::Gone, needs: BTreeSet::new() } };
        let fields: Value = match serde_json::from_slice(row.json()) {
            Ok(fields) => fields,
            Err(error) => return Judged::unfit(format!("the row is unreadable: {error}")),
        };
        let questions = Questions::new(self.config, self.place.partition, facts);
        let (key, partition) = (Value::from(row.key().as_str()), Value::from(self.place.partition));
        let scope =
            Scope::new().with_row(&fields).with("key", &key).with("partition", &partition).with_related(&questions);
        let wanted = self.evaluate(&scope, &fields);
        let (needs, lack) = questions.into_noted();
        let wanted = match (lack, wanted) {
            // Whatever else came out was computed from a null that stood in.
            (Some(lack), _) => Wanted::Waits(lack),
            (None, Err(message)) => Wanted::Unfit { status: EntryStatus::Failed, message },
            (None, Ok(wanted)) => wanted,
        };
        match needs {
            needs if needs.len() > MOST_NEEDS => Judged::unfit(format!("it refers to more than {MOST_NEEDS} records")),
            needs => Judged { wanted, needs },
        }
    }

    fn evaluate(&self, scope: &Scope<'_>, fields: &Value) -> Result<Wanted, String> {
        let holds = |name: &str, template: &Template| match template.value(scope) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(Value::Null) => Ok(false),
            Ok(_) => Err(format!("`{name}` gives neither true nor false")),
            Err(error) => Err(format!("`{name}` failed: {error}")),
        };
        if self.skip.as_ref().map_or(Ok(false), |skip| holds("skip", skip))? {
            return Ok(Wanted::Skipped);
        }
        if !self.released.as_ref().map_or(Ok(true), |released| holds("released", released))? {
            return Ok(Wanted::Unreleased);
        }
        let payload = self.mapper.payload(scope, fields)?;
        let missing = self.route.required.iter().filter(|path| is_blank(&payload.whole, path));
        let missing: Vec<String> = missing.map(|path| format!("`{}`", path.join("."))).collect();
        Ok(match missing.as_slice() {
            [] => Wanted::Payload(payload),
            missing => Wanted::Unfit {
                status: EntryStatus::MissingRequiredValues,
                message: format!("required, but without a value: {}", missing.join(", ")),
            },
        })
    }

    /// What is done to a record that the target must not be kept in step with.
    pub(crate) fn removal(&self, wanted: &Wanted) -> Option<&'a Removal> {
        match wanted {
            Wanted::Gone => Some(&self.target.on_delete),
            Wanted::Unreleased => Some(&self.target.on_unreleased),
            _ => None,
        }
    }

    /// How a record is listed once that is done. `held` says whether the target has it then.
    pub(super) fn aside(&self, wanted: &Wanted, held: bool) -> Option<(EntryStatus, Ground)> {
        let status = match wanted {
            Wanted::Skipped => EntryStatus::Skip,
            Wanted::Unreleased => EntryStatus::Unreleased,
            Wanted::Gone if held => EntryStatus::Kept,
            _ => return None,
        };
        Some((status, Ground::Rule(Digest::of_json(&(self.to.target, status, self.removal(wanted))))))
    }
}

impl Judged {
    fn unfit(message: String) -> Self {
        Self { wanted: Wanted::Unfit { status: EntryStatus::Failed, message }, needs: BTreeSet::new() }
    }
}

fn is_blank(payload: &Value, path: &[String]) -> bool {
    match path.iter().try_fold(payload, |value, name| value.get(name)) {
        None | Some(Value::Null) => true,
        Some(Value::String(text)) => text.trim().is_empty(),
        Some(Value::Array(items)) => items.is_empty(),
        Some(_) => false,
    }
}
