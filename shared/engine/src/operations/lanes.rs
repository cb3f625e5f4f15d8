//! Whether a lane's pass is under way.

use std::collections::BTreeMap;

use crate::base::{Deserialize, Job, JobId, JobUpdate, JsonSchema, Lane, Result, Rfc3339, Serialize, Timestamp};
use crate::dispatcher::Engine;

/// The lanes of one name, in all partitions of their targets.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Lane")]
pub struct LaneView {
    pub lane: String,
    pub routes: Vec<String>,
    pub activity: LaneActivity,
    /// When the back-off ends, for the first of these lanes that is backing off.
    #[schemars(with = "Option<Rfc3339>")]
    pub waiting_until: Option<Timestamp>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LaneActivity {
    #[default]
    Idle,
    Waiting,
    Running,
}

impl Engine {
    #[crate::boxed]
    pub async fn lanes(&self) -> Result<Vec<LaneView>> {
        let (_, config) = self.active_config().await?;
        let mut routes_by_lane: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (name, route) in &config.routes {
            if let Some((lane, connection)) = route.lane_name().zip(route.target_connection()) {
                routes_by_lane.entry((lane, connection, &route.lane)).or_default().push(name.clone());
            }
        }
        let mut views: BTreeMap<&str, LaneView> = BTreeMap::new();
        for ((shown, connection, name), routes) in routes_by_lane {
            let view = views.entry(shown).or_insert_with(|| LaneView { lane: shown.to_owned(), ..LaneView::default() });
            view.routes.extend(routes);
            let key = |partition: &String| {
                let lane = Lane { connection: connection.clone(), partition: partition.clone(), name: name.clone() };
                JobUpdate::key(&JobId::Deliver(lane))
            };
            let keys: Vec<_> = config.connections[connection].partitions.iter().map(key).collect();
            for job in self.db.get_many::<Job>(&keys).await?.into_iter().flatten().map(|stored| stored.record) {
                view.take_in(job, self.now());
            }
        }
        Ok(views.into_values().collect())
    }
}

impl LaneView {
    fn take_in(&mut self, job: Job, now: Timestamp) {
        match (job.waiting_until(now), job.is_open()) {
            (Some(until), _) => {
                if let (None, Some(trouble)) = (&self.error, job.back_off.and_then(|back_off| back_off.trouble)) {
                    (self.waiting_until, self.error) = (Some(until), Some(trouble));
                    self.activity = self.activity.max(LaneActivity::Waiting);
                }
            }
            (None, true) => self.activity = LaneActivity::Running,
            (None, false) => {}
        }
    }
}
