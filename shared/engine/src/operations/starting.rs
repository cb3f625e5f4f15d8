//! Starting the runs that people ask for.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::job::VerifyMode;

use super::queue::{check_key, takes_passes};
use crate::base::{
    Approach, Config, Deserialize, Error, JsonSchema, Key, ReadRequest, Result, RunType, Serialize, Timestamp,
    Treatment,
};
use crate::dispatcher::Engine;
use crate::records::{PartitionRef, Run, RunAction, RunTrigger, configs, hold_name};
use crate::workers::run::RunView;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunOptions {
    pub routes: Vec<String>,
    /// Every route, instead of `routes`.
    pub all: bool,
    /// The routes of this lane: all of them, or those among `routes`.
    pub lane: Option<String>,
    pub action: RunAction,
    #[serde(rename = "type")]
    pub run_type: RunType,
    pub partition: Option<String>,
    pub approach: Option<Approach>,
    /// Approves the deletes that a partition holds. Where none are held, lifts `max_deletes`.
    pub allow_deletes: bool,
    /// For a full run of one partition: approves just its held deletes, if there are still this many.
    pub approved_deletes: Option<u64>,
    /// With `approved_deletes`: the partition's `held_set` as it was when its rows were reviewed.
    pub approved_set: Option<String>,
    /// Reads or verifies only these records.
    pub keys: BTreeSet<Key>,
    /// Also sends the records that the target already has.
    pub resend: bool,
    /// Marks the records as delivered, and sends nothing.
    pub baseline: bool,
    /// For `verify`. A `preview` uses the draft, if there is one. `report` repairs if the route's `on_mismatch` says so.
    pub mode: VerifyMode,
    /// Only queues the records.
    pub no_deliver: bool,
    /// Only the partitions that have failed, or are waiting.
    pub failed: bool,
    /// Entries that have failed keep their back-off, and so their attempts.
    pub only_due: bool,
    /// The most items to drain.
    pub max_items: Option<u64>,
    /// As if a schedule started it: it keeps to back-offs, and lasts until every read has ended.
    #[serde(skip)]
    pub unattended: bool,
}

impl RunOptions {
    fn check(&self) -> Result<()> {
        if self.keys.len() > ReadRequest::MOST_KEYS {
            return Err(Error::Invalid(format!("a run takes at most {} keys", ReadRequest::MOST_KEYS)));
        }
        self.keys.iter().try_for_each(check_key)?;
        if !ReadRequest::has_room_for(&self.keys) {
            return Err(Error::Invalid("these keys are too long together for one run; give fewer".into()));
        }
        let (full, by_key) = (self.run_type == RunType::Full, !self.keys.is_empty());
        let (drain, verifies) = (self.run_type == RunType::Drain, self.action == RunAction::Verify);
        let wrongs = [
            (
                !self.all && self.routes.is_empty() && self.lane.is_none(),
                "name the routes to run, or give --all or --lane",
            ),
            (self.all && !self.routes.is_empty(), "name routes or give --all, not both"),
            (
                full && self.approach.is_some_and(|it| it != Approach::Copy),
                "a full run always copies; leave out --approach",
            ),
            (
                drain && (by_key || self.approach.is_some()),
                "a drain takes what its queue gives; leave out --key and --approach",
            ),
            (self.max_items.is_some() && !drain, "--max-items needs --type drain"),
            (self.max_items == Some(0), "--max-items is at least 1"),
            (
                self.approved_deletes.is_some() && (!full || self.allow_deletes || self.routes.len() != 1),
                "`approved_deletes` needs a full run of one route, without `allow_deletes`",
            ),
            (self.approved_set.is_some() && self.approved_deletes.is_none(), "`approved_set` needs `approved_deletes`"),
            (full && by_key, "a full run reads every record; leave out --key"),
            (self.resend && self.baseline, "--resend sends everything and --baseline nothing; give one of them"),
            (
                (self.action != RunAction::Read && (full || drain || (by_key && !verifies) || self.approach.is_some()))
                    || (self.action == RunAction::Deliver && self.allow_deletes),
                "only a run that reads takes a type, keys, an approach or deletes",
            ),
            (
                self.action == RunAction::Deliver && (self.resend || self.baseline || self.no_deliver),
                "a pass takes the queue as it is",
            ),
            (!verifies && self.mode != VerifyMode::Report, "`mode` needs the action `verify`"),
            (
                verifies && (self.resend || self.baseline || self.no_deliver || self.allow_deletes || self.failed),
                "a verification takes only routes, a partition, keys and a mode",
            ),
        ];
        wrongs.into_iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, wrong)| Err(Error::Invalid(wrong.into())))
    }

    /// Of the routes that were not named, those that cannot run are left out, unless that leaves none.
    fn routes(&self, config: &Config, now: Timestamp) -> Result<Vec<String>> {
        let in_lane = self.lane.as_ref().map(|lane| configs::routes_in_lane(config, lane)).transpose()?;
        let check = |name: &String| {
            configs::partitions(config, name, self.partition.as_deref())?;
            let route = configs::route(config, name)?;
            if in_lane.as_ref().is_some_and(|routes| !routes.contains(name)) {
                return Err(Error::Invalid(format!("route `{name}` is in another lane")));
            }
            if self.run_type == RunType::Drain && !route.is_drained() {
                return Err(Error::Invalid(format!(
                    "route `{name}` has no queue to drain; that needs `next` and `ack`, or a connection that is a queue"
                )));
            }
            if self.baseline && route.mirror.is_some() {
                return Err(Error::Invalid(format!(
                    "route `{name}` mirrors whole versions, so it takes no --baseline"
                )));
            }
            let has_work = if self.action == RunAction::Verify {
                route.target_connection().is_some()
            } else {
                takes_passes(route)
            };
            if self.action != RunAction::Read && !has_work {
                return Err(Error::Invalid(format!("route `{name}` has no target")));
            }
            let obstacle = config.obstacle(&route.source.connection, now);
            obstacle.map_or(Ok(()), |obstacle| Err(Error::Invalid(format!("route `{name}`: {obstacle}"))))
        };
        let mut routes = self.routes.clone();
        if routes.is_empty() {
            routes = in_lane.clone().unwrap_or_else(|| config.routes.keys().cloned().collect());
            if routes.iter().any(|name| check(name).is_ok()) {
                routes.retain(|name| check(name).is_ok());
            }
        }
        routes.iter().try_for_each(check)?;
        routes.sort();
        routes.dedup();
        let mut receivers = routes.iter().flat_map(|name| config.routes[name].dispatches_to());
        if let Some(left_out) = receivers.find(|to| self.baseline && !routes.contains(to)) {
            let message = format!("route `{left_out}` gets dispatched records, and would send them; name it too");
            return Err(Error::Invalid(message));
        }
        Ok(routes)
    }
}

impl Engine {
    /// The fingerprint of the held rows, if they are still those that were seen.
    async fn approval(&self, place: PartitionRef<'_>, seen: u64, set: Option<&str>) -> Result<u64> {
        let state = self.partition(place).await?;
        let held = state.held_set();
        let wrong = match set {
            _ if held.count != seen => format!("now holds {} deletes, not {seen}; look at it again", held.count),
            Some(set) if set != held.name() => "now holds other rows than it did; look at it again".into(),
            None if state.held_count_is_ambiguous() => {
                format!("has also held {seen} other rows; look at it again, and give its `held_set` as `approved_set`")
            }
            _ => return Ok(held.fingerprint),
        };
        Err(Error::Invalid(format!("{place} {wrong}")))
    }

    /// Records a run and asks a worker to take it up.
    #[crate::boxed]
    pub async fn start_run(&self, options: RunOptions) -> Result<RunView> {
        options.check()?;
        let (revision, config) =
            match self.configs.revisions().await?.draft.filter(|_| options.mode == VerifyMode::Preview) {
                Some(draft) => (draft, self.config_of(draft, true).await?),
                None => self.active_config().await?,
            };
        let routes = options.routes(&config, self.now())?;
        let mut approved_deletes = None;
        if let Some(seen) = options.approved_deletes {
            let place = configs::one_partition(&config, &routes[0], options.partition.as_deref())?;
            approved_deletes = Some(self.approval(place, seen, options.approved_set.as_deref()).await?);
        }
        let trigger = if options.unattended { RunTrigger::Schedule } else { RunTrigger::Person };
        let mut run = Run {
            action: options.action,
            verify_mode: options.mode,
            only_failed: options.failed,
            only_due: options.only_due,
            max_items: options.max_items,
            partition: options.partition,
            run_type: options.run_type,
            approach: options.approach,
            allow_deletes: options.allow_deletes,
            approved_deletes,
            keys: options.keys,
            treatment: options.resend.then_some(Treatment::Resend).or(options.baseline.then_some(Treatment::Baseline)),
            only_queues: options.no_deliver,
            ..self.new_run(trigger, revision, routes)
        };
        if run.partition_refs(&config)?.len() > 1 && !run.keys.is_empty() {
            return Err(Error::Invalid("--key needs one route, and --partition if that has several".into()));
        }
        if run.allow_deletes && run.keys.is_empty() {
            run.holds = holds_in_reach(&run, self, &config).await?;
        }
        self.launch(std::slice::from_ref(&run), None).await?;
        Ok(run.into())
    }
}

/// The fingerprints of what is held in the run's partitions, and in those that they dispatch to.
async fn holds_in_reach(run: &Run, engine: &Engine, config: &Config) -> Result<BTreeMap<String, u64>> {
    let (mut open, mut seen, mut holds) = (run.partition_refs(config)?, BTreeSet::new(), BTreeMap::new());
    while let Some(place) = open.pop() {
        if !seen.insert((place.route, place.partition)) {
            continue;
        }
        let held = engine.partition(place).await?.held_set();
        holds.extend((held.count > 0).then(|| (hold_name(place), held.fingerprint)));
        for rule in &config.routes[place.route].dispatch {
            open.push(place.in_route(config, &rule.to));
        }
    }
    Ok(holds)
}
