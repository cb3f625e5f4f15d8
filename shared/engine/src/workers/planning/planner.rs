//! The planner works out the desired state of a row in its target.

use std::collections::BTreeSet;

use erpsync_core::config::Target;

use super::foresee::foresee_links;
use super::payload::Mapper;
use super::related::{Facts, Lookups, MOST_LOOKED_UP_BYTES};
use super::{Blocker, Payload};
use crate::base::{Config, Digest, Error, IgnoredAny, Removal, Result, Route, Row, Scope, Template, Value, Write};
use crate::records::{Dependency, EntryStatus, ExclusionBasis, PartitionRef, configs};
use crate::runtime::Runtime;
use crate::workers::target::{BoundTarget, Destination};

/// How deeply the key of a `link` or `lookup` may depend on the result of another.
const MOST_ROUNDS: usize = 32;
const MOST_NEEDS: usize = 10_000;

pub(crate) enum DesiredState {
    /// The target should hold this.
    Payload(Payload),
    /// The row is deleted.
    Gone,
    /// `released` is false.
    Unreleased,
    /// `skip` is true.
    Skipped,
    /// Another record must be delivered first.
    Waits(Blocker),
    /// No valid payload can be made of the row.
    Unfit { status: EntryStatus, message: String },
}

pub(crate) struct Planned {
    pub desired: DesiredState,
    /// For `plan`, if the row waits: its payload with null in place of what it waits for.
    pub partial: Option<Payload>,
    needs: BTreeSet<Dependency>,
    /// Whether the row lacks a field that the route names.
    lacks_field: bool,
}

pub(crate) struct Planner<'a> {
    pub runtime: &'a Runtime,
    pub config: &'a Config,
    pub place: PartitionRef<'a>,
    pub route: &'a Route,
    pub target: &'a Target,
    pub to: BoundTarget,
    mapper: Mapper,
    skip: Option<Template>,
    released: Option<Template>,
    /// The fields that are checked for typos.
    named_fields: Vec<String>,
    /// A looked-up row that is replaced by another, for the brake to compare the results.
    supposed: Option<(Dependency, Option<Row>)>,
    /// For `plan`: through how many generations of parents it predicts links.
    pub foresight: Option<u32>,
}

impl<'a> Planner<'a> {
    pub(crate) async fn new(runtime: &'a Runtime, config: &'a Config, place: PartitionRef<'a>) -> Result<Option<Self>> {
        let route = configs::route(config, place.route)?;
        let Some(target) = &route.target else { return Ok(None) };
        let Some(to) = Destination::bound(runtime, config, place).await? else { return Ok(None) };
        let parse = |text: &Option<String>| text.as_deref().map(Template::parse).transpose().map_err(Error::invalid);
        let (skip, released) = (parse(&route.skip)?, parse(&route.released)?);
        Ok(Some(Self {
            runtime,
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

    /// Plans as if parents had been sent, up to `depth` generations, and as if nothing were held.
    pub(crate) fn foreseeing(self, depth: u32) -> Self {
        Self { foresight: Some(depth), ..self }
    }

    pub(crate) fn suppose(&mut self, need: &Dependency, row: Option<&Row>) {
        self.supposed = Some((need.clone(), row.cloned()));
    }

    pub(crate) async fn all(&self, rows: &[Option<Row>]) -> Result<Vec<Planned>> {
        let (mut planned, mut at_once) = (Vec::new(), rows.len());
        while planned.len() < rows.len() {
            let part = &rows[planned.len()..rows.len().min(planned.len() + at_once)];
            match self.together(part).await? {
                Some(part) => planned.extend(part),
                None if part.len() > 1 => at_once = part.len() / 2,
                None => planned.push(Planned::unfit(format!(
                    "the rows that it looks up have more than {} MiB; have their route read fewer `fields`",
                    MOST_LOOKED_UP_BYTES >> 20
                ))),
            }
        }
        self.fail_typos(&mut planned).await?;
        Ok(planned)
    }

    async fn fail_typos(&self, planned: &mut [Planned]) -> Result<()> {
        if planned.iter().any(|planned| planned.lacks_field)
            && let Some(typo) = self.runtime.known_fields(self.place).await?.typo_in(self.route)
        {
            let is_mapped =
                |planned: &Planned| !matches!(planned.desired, DesiredState::Skipped | DesiredState::Unreleased);
            for planned in planned.iter_mut().filter(|it| it.lacks_field && (!typo.is_in_map || is_mapped(it))) {
                *planned = Planned::unfit(typo.message.clone());
            }
        }
        Ok(())
    }

    /// `None` if what these rows look up is too large to be held at once.
    async fn together(&self, rows: &[Option<Row>]) -> Result<Option<Vec<Planned>>> {
        let mut facts = Facts::default();
        self.supposed.iter().for_each(|(need, row)| facts.suppose(need, row.clone()));
        let mut planned: Vec<Planned> = rows.iter().map(|row| self.one(row.as_ref(), &facts)).collect();
        for round in 0.. {
            let open: Vec<usize> =
                (0..rows.len()).filter(|&at| planned[at].needs.iter().any(|need| !facts.has(need))).collect();
            if open.is_empty() || round == MOST_ROUNDS {
                let message = format!("`link` and `lookup` are nested more than {MOST_ROUNDS} deep");
                open.into_iter().for_each(|at| planned[at] = Planned::unfit(message.clone()));
                break;
            }
            let unknown: BTreeSet<Dependency> =
                open.iter().flat_map(|&at| &planned[at].needs).filter(|need| !facts.has(need)).cloned().collect();
            let foreseen =
                self.foresight.and_then(|depth| Some((Vec::from_iter(unknown.clone()), depth.checked_sub(1)?)));
            if !facts.fetch(self.runtime, self.config, unknown).await? {
                return Ok(None);
            }
            if let Some((needs, depth)) = foreseen {
                foresee_links(self.runtime, self.config, &mut facts, &needs, depth).await?;
            }
            open.into_iter().for_each(|at| planned[at] = self.one(rows[at].as_ref(), &facts));
        }
        Ok(Some(planned))
    }

    /// For each row, the writes that would register it as a dependent of all that it read, where it is not yet.
    pub(crate) async fn unregistered(&self, rows: &[Option<Row>], planned: &[Planned]) -> Result<Vec<Vec<Write>>> {
        let of_row = |(row, planned): (&Option<Row>, &Planned)| -> Vec<Write> {
            planned.needs.iter().filter_map(|need| Some(need.registration(self.place, &row.as_ref()?.key()))).collect()
        };
        let mut writes: Vec<Vec<Write>> = rows.iter().zip(planned).map(of_row).collect();
        let keys: Vec<_> = writes.iter().flatten().map(|write| write.key.clone()).collect();
        if !keys.is_empty() {
            let mut stored = self.runtime.db.get_many::<IgnoredAny>(&keys).await?.into_iter();
            writes.iter_mut().for_each(|writes| writes.retain(|_| stored.next().flatten().is_none()));
        }
        Ok(writes)
    }

    fn one(&self, row: Option<&Row>, facts: &Facts) -> Planned {
        let Some(row) = row else { return Planned::of(DesiredState::Gone) };
        let fields: Value = match serde_json::from_slice(row.json()) {
            Ok(fields) => fields,
            Err(error) => return Planned::unfit(format!("the row is unreadable: {error}")),
        };
        let lookups = Lookups::new(self.config, self.place.partition, facts);
        let (key, partition) = (Value::from(row.key().as_str()), Value::from(self.place.partition));
        let scope =
            Scope::new().with_row(&fields).with("key", &key).with("partition", &partition).with_related(&lookups);
        let desired = self.evaluate(&scope, &fields);
        let (needs, blocker) = lookups.into_noted();
        let mut partial = None;
        let desired = match (blocker, desired) {
            (Some(blocker), Ok(DesiredState::Payload(payload))) if self.foresight.is_some() => {
                partial = Some(payload);
                DesiredState::Waits(blocker)
            }
            // Any other result was computed from a null in place of the missing value.
            (Some(blocker), _) => DesiredState::Waits(blocker),
            (None, Err(message)) => DesiredState::Unfit { status: EntryStatus::Failed, message },
            (None, Ok(desired)) => desired,
        };
        if needs.len() > MOST_NEEDS {
            return Planned::unfit(format!("it refers to more than {MOST_NEEDS} records"));
        }
        Planned { desired, partial, needs, lacks_field: self.named_fields.iter().any(|it| fields.get(it).is_none()) }
    }

    fn evaluate(&self, scope: &Scope<'_>, fields: &Value) -> Result<DesiredState, String> {
        let holds = |name: &str, template: &Template| match template.value(scope) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(Value::Null) => Ok(false),
            Ok(_) => Err(format!("`{name}` gives neither true nor false")),
            Err(error) => Err(format!("`{name}` failed: {error}")),
        };
        if self.skip.as_ref().map_or(Ok(false), |skip| holds("skip", skip))? {
            return Ok(DesiredState::Skipped);
        }
        if !self.released.as_ref().map_or(Ok(true), |released| holds("released", released))? {
            return Ok(DesiredState::Unreleased);
        }
        let payload = self.mapper.payload(scope, fields)?;
        let missing = self.route.required.iter().filter(|path| is_blank(&payload.whole, path));
        let missing: Vec<String> = missing.map(|path| format!("`{}`", path.join("."))).collect();
        Ok(match missing.as_slice() {
            [] => DesiredState::Payload(payload),
            missing => DesiredState::Unfit {
                status: EntryStatus::MissingRequiredValues,
                message: format!("required, but without a value: {}", missing.join(", ")),
            },
        })
    }

    /// The rule for a record whose row is gone or unreleased. `None` for any other.
    pub(crate) fn removal(&self, desired: &DesiredState) -> Option<&'a Removal> {
        match desired {
            DesiredState::Gone => Some(&self.target.on_delete),
            DesiredState::Unreleased => Some(&self.target.on_unreleased),
            _ => None,
        }
    }

    /// How the record is listed as excluded after delivery, if it is. `held` says whether the target still has it.
    pub(crate) fn exclusion(&self, desired: &DesiredState, held: bool) -> Option<(EntryStatus, ExclusionBasis)> {
        let status = match desired {
            DesiredState::Skipped => EntryStatus::Skip,
            DesiredState::Unreleased => EntryStatus::Unreleased,
            DesiredState::Gone if held => EntryStatus::Kept,
            _ => return None,
        };
        Some((status, ExclusionBasis::Rule(Digest::of_json(&(self.to.target, status, self.removal(desired))))))
    }
}

impl Planned {
    fn of(desired: DesiredState) -> Self {
        Self { desired, partial: None, needs: BTreeSet::new(), lacks_field: false }
    }

    fn unfit(message: String) -> Self {
        Self::of(DesiredState::Unfit { status: EntryStatus::Failed, message })
    }

    pub(crate) fn is_unfit(&self) -> bool {
        matches!(self.desired, DesiredState::Unfit { .. })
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
