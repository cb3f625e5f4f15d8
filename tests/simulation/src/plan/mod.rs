//! What a seed decides before the clock starts, and the configuration that goes with it.

mod feeds;
mod targets;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use erpsync_core::config::Keep;
use erpsync_engine::{ConfigFile, ExpiringCollection, PartitionResult, Periods, ReadSizes};
use erpsync_replica::ReplicaLimits;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

pub(crate) use self::feeds::GRACE;
pub use self::feeds::{Dispatch, Feed};
pub(crate) use self::targets::EDITIONS;
pub use self::targets::{Split, TargetPlan};
use crate::faults::Fault;
use crate::two_way::PairPlan;

pub(crate) const ZONE: &str = "Europe/Amsterdam";
/// The number of the address follows.
pub(crate) const SHOP_URL: &str = "https://shop.example.com/v";
pub(crate) const OVERLAP: Duration = Duration::from_secs(120);
/// Longer than the longest freeze and the latest landing together.
pub(crate) const SETTLE: Duration = Duration::from_secs(240);

/// When Amsterdam's clocks go from 03:00 back to 02:00, on 25 October 2026.
pub(crate) const CLOCKS_GO_BACK: Timestamp = Timestamp::constant(1_792_890_000, 0);

/// These have a short chaos phase and few rows, so that a debug build gets through the first 500 seeds in minutes.
const BRIEF_SEEDS: Range<u64> = 20..500;

/// With these, a few dozen rows fill several segments, and comparing them takes several steps.
const SMALL_LIMITS: ReplicaLimits = ReplicaLimits {
    group_rows: 6,
    group_bytes: 1 << 10,
    segment_bytes: 600,
    window_bytes: 2 << 10,
    fan_in: 4,
    step_rows: 8,
};

/// Minutes for hours, so that files are removed during the chaos phase. The grace outlasts the longest freeze.
const SHORT_PERIODS: Periods = Periods {
    grace: Duration::from_secs(100),
    short_round: Duration::from_secs(60),
    long_round: Duration::from_secs(300),
    runs: Duration::from_hours(1000),
};

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub start: Timestamp,
    /// How long faults and edits go on.
    pub chaos: Duration,
    pub routes: Vec<RoutePlan>,
    /// In place of `routes`: two that sync customers both ways.
    pub pair: Option<PairPlan>,
    pub partitions: Vec<&'static str>,
    /// A partition that never answers.
    pub failing: Option<&'static str>,
    pub lane_per_partition: bool,
    /// Whether each order links to and looks up an item, and whether orders have a lane of their own.
    pub dependent_orders: bool,
    pub lane_per_route: bool,
    /// Whether the ERP announces its changes.
    pub webhooks: bool,
    /// Whether the routes that are read request `trickle`, and whether their events start runs.
    pub trickles: bool,
    pub event_triggers: bool,
    /// Whether a changed order refreshes the item with its key.
    pub refresh: bool,
    pub dispatch: Option<Dispatch>,
    pub split: Option<Split>,
    /// A trigger of each route during the chaos phase, in YAML.
    pub schedule: Option<&'static str>,
    /// How far the ERP's clock is ahead of ours. `None` if it is right, and the ERP does not tell it.
    pub skew: Option<SignedDuration>,
    pub sizes: ReadSizes,
    /// That of every route.
    pub keep: Keep,
    pub periods: Periods,
    /// Stand-ins for the API's sessions and audit log.
    pub expiring: [ExpiringCollection; 2],
    pub longest_request: Duration,
    /// The chance of each fault at each opportunity. Those left out never happen.
    pub rates: BTreeMap<Fault, f64>,
}

#[derive(Clone, Debug)]
pub struct RoutePlan {
    pub name: &'static str,
    pub feed: Feed,
    pub rows: usize,
    pub page_size: usize,
    pub markers: ChangeMarker,
    pub paging: Paging,
    pub keys_per_read: usize,
    pub target: Option<TargetPlan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeMarker {
    Zoned,
    Local,
    Counter,
    /// A counter that no row lacks, for records that are pushed or drained.
    Sequence,
    None,
    /// Rows have zoned timestamps, but the position is a token, and deletes are stated.
    Token,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paging {
    ByKey,
    /// Oldest change first, so an edited row comes again.
    ByChange,
    /// An edited row moves behind the reader.
    NewestFirst,
    /// An edited row moves anywhere.
    Shuffled,
}

/// One partition of one route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionRef {
    pub route: &'static str,
    pub partition: &'static str,
}

impl PartitionRef {
    pub(crate) fn result_in(self, results: &[PartitionResult]) -> &PartitionResult {
        let own = results.iter().find(|result| result.route == self.route && result.partition == self.partition);
        own.unwrap_or_else(|| panic!("the run does not report {self}: {results:?}"))
    }
}

impl fmt::Display for PartitionRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.route, self.partition)
    }
}

pub(crate) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Plan {
    pub const SMALL_SIZES: ReadSizes = ReadSizes { spill_rows: 20, spill_bytes: 1 << 20, limits: SMALL_LIMITS };

    /// One route into an upsert target, and no faults.
    pub fn plain(rows: usize) -> Self {
        Self {
            seed: 0,
            start: CLOCKS_GO_BACK,
            chaos: Duration::ZERO,
            routes: vec![RoutePlan {
                name: "items",
                feed: Feed::Read,
                rows,
                page_size: 2,
                markers: ChangeMarker::Zoned,
                paging: Paging::ByKey,
                keys_per_read: 0,
                target: Some(TargetPlan::UPSERT),
            }],
            pair: None,
            partitions: vec!["nl"],
            failing: None,
            lane_per_partition: false,
            dependent_orders: false,
            lane_per_route: false,
            webhooks: false,
            trickles: false,
            event_triggers: true,
            refresh: false,
            dispatch: None,
            split: None,
            schedule: None,
            skew: None,
            sizes: ReadSizes { spill_rows: 4, ..ReadSizes::default() },
            keep: Keep::default(),
            periods: SHORT_PERIODS,
            expiring: ["sessions", "audit"].map(|name| ExpiringCollection { name, keep: Duration::from_hours(1000) }),
            longest_request: Duration::from_millis(50),
            rates: BTreeMap::new(),
        }
    }

    pub fn of_seed(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (routes, partitions) = pick(rng, &[(1, 1), (1, 1), (1, 1), (1, 2), (2, 1), (2, 1), (2, 2), (1, 3)]);
        let partitions = ["nl", "de #2", "007"][..partitions].to_vec();
        let is_brief = BRIEF_SEEDS.contains(&seed);
        let most_rows = if is_brief { 26 } else { 70 } / (routes * partitions.len());
        let routes = ["items", "orders"][..routes].iter().map(|name| RoutePlan::new(rng, name, most_rows)).collect();
        // A fault that is always on hides the states that only its absence reaches.
        let rate = |&(fault, rate)| Some((fault, rate * pick(rng, &[0.0, 0.0, 0.3, 1.0, 2.0]))).filter(|on| on.1 > 0.0);
        let rates = Fault::RATES.iter().filter_map(rate).collect();
        let plan = Self {
            seed,
            start: CLOCKS_GO_BACK + SignedDuration::from_secs(pick(rng, &[-600, -300, -60, 3300]) + rng.i64(0..60)),
            chaos: Duration::from_secs(rng.u64(if is_brief { 25..100 } else { 240..900 })),
            routes,
            failing: (partitions.len() > 1 && rng.u8(..3) == 0).then(|| pick(rng, &partitions)),
            partitions,
            lane_per_partition: rng.bool(),
            dependent_orders: rng.u8(..4) > 0,
            lane_per_route: rng.bool(),
            webhooks: rng.bool(),
            schedule: pick(
                rng,
                &[None, None, Some("{every: 2m}"), Some("{cron: '*/3 * * * *', run: full, spread: 1m}")],
            ),
            skew: pick(rng, &[None, None, Some(0), Some(-400), Some(400)]).map(SignedDuration::from_secs),
            sizes: ReadSizes {
                spill_rows: pick(rng, &[1, 5, 20]),
                spill_bytes: pick(rng, &[600, 1 << 20]),
                limits: pick(rng, &[ReplicaLimits::default(), SMALL_LIMITS]),
            },
            longest_request: Duration::from_millis(pick(rng, &[40, 600, 2500])),
            rates,
            ..Self::plain(0)
        };
        let plan = plan.vary_feeds(rng).vary_targets(rng);
        let [one, few] = [1, 3].map(|versions| Keep { versions, days: 0 });
        Self { keep: pick(rng, &[one, one, few, Keep::default()]), ..plan }
    }

    pub fn places(&self) -> impl Iterator<Item = PartitionRef> + '_ {
        (self.routes.iter())
            .flat_map(|route| self.partitions.iter().map(|partition| PartitionRef { route: route.name, partition }))
    }

    /// Those with a table of their own, in a partition that answers.
    pub(crate) fn working_places(&self) -> impl Iterator<Item = PartitionRef> + '_ {
        self.places().filter(|place| Some(place.partition) != self.failing && self.feed(*place) != Feed::Dispatched)
    }

    pub(crate) fn place(&self, route: &str, partition: &str) -> PartitionRef {
        self.places().find(|place| (place.route, place.partition) == (route, partition)).expect("a planned place")
    }

    pub(crate) fn depends(&self, route: &str) -> bool {
        self.dependent_orders && route == "orders" && self.routes[..2].iter().all(|route| route.target.is_some())
    }

    pub(crate) fn route(&self, place: PartitionRef) -> &RoutePlan {
        self.routes.iter().find(|route| route.name == place.route).expect("a planned route")
    }

    /// `edition` goes into every payload, so each edition is another mapping.
    pub(crate) fn config(&self, edition: u32, address: usize, scheduled: bool) -> ConfigFile {
        if let Some(pair) = self.pair {
            return pair.config();
        }
        let (partitions, grace) = (format!("{:?}", self.partitions), GRACE.as_secs());
        let lanes = if self.lane_per_partition { &partitions } else { "[all]" };
        let mut text = format!(
            r#"version: 1
connections:
  erp: {{type: rest, url: "https://erp.example.com/${{partition}}", partitions: {partitions}, timezone: {ZONE},
    webhook: {{scheme: token, secret: "${{secrets.HOOK}}", grace: {grace}s}}}}
  shop: {{type: rest, url: "{SHOP_URL}{address}/${{partition}}", partitions: {lanes}, settle: {}s}}
routes:
"#,
            SETTLE.as_secs()
        );
        for (priority, route) in self.routes.iter().enumerate() {
            let name = route.name;
            text += &format!("  {name}:\n    priority: {priority}\n");
            text += &format!("    keep: {{versions: {}, days: {}}}\n", self.keep.versions, self.keep.days);
            text += &self.feed_yaml(route, edition, scheduled);
            text.extend(route.target.map(|target| self.target_yaml(name, target, edition)));
        }
        ConfigFile { name: "erpsync.yaml".into(), text, files: BTreeMap::new() }
    }
}

/// The keys of a source or target that are on.
fn lines(keys: &[(bool, String)]) -> String {
    keys.iter().filter(|(on, _)| *on).map(|(_, line)| format!("      {line}\n")).collect()
}

impl RoutePlan {
    fn new(rng: &mut Rng, name: &'static str, most_rows: usize) -> Self {
        let markers = pick(
            rng,
            &[ChangeMarker::Zoned, ChangeMarker::Local, ChangeMarker::Counter, ChangeMarker::None, ChangeMarker::Token],
        );
        let paging = match markers {
            ChangeMarker::Token => Paging::ByChange,
            _ => pick(rng, &[Paging::ByKey, Paging::ByKey, Paging::ByChange, Paging::NewestFirst, Paging::Shuffled]),
        };
        let target = TargetPlan::new(rng);
        Self {
            name,
            feed: Feed::Read,
            rows: pick(rng, &[0, 4, 12, 12, 30, 30, 70]).min(most_rows),
            page_size: pick(rng, &[1, 3, 7, 7, 15, 100]),
            markers,
            paging,
            keys_per_read: pick(rng, &[0, 1, 5]),
            target: (rng.u8(..8) > 0).then_some(target),
        }
    }

    fn read_yaml(&self, trickles: bool) -> String {
        let (name, has_markers) = (self.name, self.markers != ChangeMarker::None);
        lines(&[
            (!has_markers, format!("list: GET /{name}")),
            (has_markers, format!("list: GET /{name}?since=${{since}}")),
            (has_markers, "changed: Changed".to_owned()),
            (has_markers, format!("overlap: {}s", OVERLAP.as_secs())),
            (self.keys_per_read > 0, format!("get: GET /{name}/${{key}}")),
            (trickles, "approach: trickle".to_owned()),
        ])
    }
}
