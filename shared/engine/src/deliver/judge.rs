//! What the target should hold for a row. Delivery, the join with links and `trace` all ask here.

use std::collections::BTreeSet;

use erpsync_config::{Scope, Template};
use erpsync_core::config::{Config, Removal, Route, Target};
use erpsync_core::store::{Write, limits};
use erpsync_core::{Digest, Key};
use erpsync_replica::Row;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::aside::Ground;
use super::dependents::Need;
use super::destination::{Bound, Destination};
use super::entry::EntryStatus;
use super::payload::{Mapper, Payload};
use super::related::{Facts, Lack, MOST_LOOKED_UP_BYTES, Questions};
use crate::brake::{ALWAYS_ALLOWED, Edit, guards_orphans, may_hold};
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
    /// Whether the row lacks a field that the route names.
    lacks_field: bool,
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
    /// The fields that are checked for typing errors.
    named_fields: Vec<String>,
    /// A looked-up row that is taken to be other than it is.
    supposed: Option<(Need, Option<Row>)>,
    /// For a plan: through how many parents it follows what links will be.
    foresight: Option<u32>,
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
        Ok(Some(Self {
            engine,
            config,
            place,
            route,
            target,
            to,
            mapper: Mapper::new(route, target)?,
            skip,
            released,
            named_fields: erpsync_config::delivered_fields(route),
            supposed: None,
            foresight: None,
        }))
    }

    pub(crate) fn ignoring_typos(self) -> Self {
        Self { named_fields: Vec::new(), ..self }
    }

    /// Judges as if parents had been sent, up to `depth` generations, and as if nothing were held.
    pub(crate) fn foreseeing(self, depth: u32) -> Self {
        Self { foresight: Some(depth), ..self }
    }

    pub(crate) fn suppose(&mut self, need: &Need, row: Option<&Row>) {
        self.supposed = Some((need.clone(), row.cloned()));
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
        self.fail_typos(&mut judged).await?;
        Ok(judged)
    }

    async fn fail_typos(&self, judged: &mut [Judged]) -> Result<()> {
        if judged.iter().any(|judged| judged.lacks_field)
            && let Some(typo) = self.engine.known_fields(self.place).await?.typo_in(self.route)
        {
            let is_mapped = |judged: &Judged| !matches!(judged.wanted, Wanted::Skipped | Wanted::Unreleased);
            for judged in judged.iter_mut().filter(|it| it.lacks_field && (!typo.is_in_map || is_mapped(it))) {
                *judged = Judged::unfit(typo.message.clone());
            }
        }
        Ok(())
    }

    /// Until an edit to the route's rules has passed the brake, the records that it would harm wait. So do the records
    /// without a row, until links that were taken over have passed it.
    pub(super) async fn hold_back(&self, keys: &[Key], rows: &[Option<Row>], judged: &mut [Judged]) -> Result<()> {
        if self.foresight.is_some() || !may_hold(self.config, self.place.route) {
            return Ok(());
        }
        let state = self.engine.partition(self.place).await?;
        if state.brake.awaits_inherited(&self.to) && guards_orphans(self.config, self.place.route) {
            let message = match &state.brake.orphans {
                Some(hold) => hold.why.clone(),
                None => "links were taken over, so deletes wait until `erpsync run` has weighed them".into(),
            };
            let lack = Lack { status: EntryStatus::Held, message, wakes: false };
            for judged in judged.iter_mut().filter(|it| matches!(it.wanted, Wanted::Gone)) {
                judged.wanted = Wanted::Waits(lack.clone());
            }
        }
        let is_large = state.rows > ALWAYS_ALLOWED || state.brake.edit.is_some();
        let Some(earlier) = state.brake.in_force_instead_of(self.route).filter(|_| is_large) else { return Ok(()) };
        let message = match &state.brake.edit {
            Some(held) => held.hold.why.clone(),
            None => "an edit would delete, move or send null to it, and waits for the route's next run".into(),
        };
        let lack = Lack { status: EntryStatus::Held, message, wakes: false };
        let harmed =
            Edit::new(self.engine, self.place, earlier, self.config).await?.harms_in_target(keys, rows).await?;
        for (judged, _) in judged.iter_mut().zip(harmed).filter(|(it, is_harmed)| *is_harmed && !it.is_unfit()) {
            judged.wanted = Wanted::Waits(lack.clone());
        }
        Ok(())
    }

    /// `None` if what these rows look up is too large to be held at once.
    async fn together(&self, rows: &[Option<Row>]) -> Result<Option<Vec<Judged>>> {
        let mut facts = Facts::default();
        self.supposed.iter().for_each(|(need, row)| facts.suppose(need, row.clone()));
        let mut judged: Vec<Judged> = rows.iter().map(|row| self.one(row.as_ref(), &facts)).collect();
        for round in 0.. {
            let open: Vec<usize> =
                (0..rows.len()).filter(|&at| judged[at].needs.iter().any(|need| !facts.has(need))).collect();
            if open.is_empty() || round == MOST_ROUNDS {
                let message = format!("`link` and `lookup` are nested more than {MOST_ROUNDS} deep");
                open.into_iter().for_each(|at| judged[at] = Judged::unfit(message.clone()));
                break;
            }
            let unknown: BTreeSet<Need> =
                open.iter().flat_map(|&at| &judged[at].needs).filter(|need| !facts.has(need)).cloned().collect();
            let foreseen =
                self.foresight.and_then(|depth| Some((Vec::from_iter(unknown.clone()), depth.checked_sub(1)?)));
            if !facts.fetch(self.engine, self.config, unknown).await? {
                return Ok(None);
            }
            if let Some((needs, depth)) = foreseen {
                super::foresee::links(self.engine, self.config, &mut facts, &needs, depth).await?;
            }
            open.into_iter().for_each(|at| judged[at] = self.one(rows[at].as_ref(), &facts));
        }
        Ok(Some(judged))
    }

    /// Judges on facts that were read after the rows were stored as their dependents, so no change is missed.
    pub(super) async fn all_registered(&self, slice: &Slice<'_>, rows: &[Option<Row>]) -> Result<Vec<Judged>> {
        loop {
            let mut judged = self.all(rows).await?;
            let missing: Vec<Write> = self.unregistered(rows, &judged).await?.into_iter().flatten().collect();
            if missing.is_empty() {
                // A row that is gone gets a key that has no link: its delete was weighed before it left the version.
                let keys: Vec<Key> =
                    rows.iter().map(|row| row.as_ref().map_or_else(|| Key::new(""), Row::key)).collect();
                self.hold_back(&keys, rows, &mut judged).await?;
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
        let Some(row) = row else { return Judged::of(Wanted::Gone) };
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
            needs => Judged { wanted, needs, lacks_field: self.named_fields.iter().any(|it| fields.get(it).is_none()) },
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
    fn of(wanted: Wanted) -> Self {
        Self { wanted, needs: BTreeSet::new(), lacks_field: false }
    }

    fn unfit(message: String) -> Self {
        Self::of(Wanted::Unfit { status: EntryStatus::Failed, message })
    }

    fn is_unfit(&self) -> bool {
        matches!(self.wanted, Wanted::Unfit { .. })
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
