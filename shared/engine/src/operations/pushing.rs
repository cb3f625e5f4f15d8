//! Records that are handed in through the API.

use bytes::Bytes;
use erpsync_core::config::Feed;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::handed::Handed;
use crate::jobs::Writer;
use crate::run::RunTrigger;
use crate::strays::Admission;
use crate::{Engine, configs};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pushed {
    pub route: String,
    pub partition: String,
    pub records: u64,
    /// If so, the records wait in the inbox until a person runs or resumes the route.
    pub paused: bool,
    /// The run that takes them in, unless one was about to begin anyway.
    pub run: Option<String>,
}

impl Engine {
    /// Stores records durably, in their order. One that is no row refuses them all. With `delete`, the
    /// records with their keys are deleted.
    pub async fn push(&self, name: &str, partition: Option<&str>, records: &[Bytes], delete: bool) -> Result<Pushed> {
        let (revision, config) = self.active_config().await?;
        let (route, place) = (configs::route(&config, name)?, configs::one_place(&config, name, partition)?);
        if !matches!(route.source.feed, Feed::Push) && !route.is_drained() {
            return Err(Error::Invalid(format!(
                "route `{name}` takes no pushed records; that needs `source.push: true`"
            )));
        }
        let mut admission = Admission::new(route);
        let admit = |(index, record)| {
            admission.row(record).map_err(|error| Error::Invalid(format!("record {}: {error}", index + 1)))
        };
        let mut handed = Vec::new();
        for row in records.iter().enumerate().map(admit).collect::<Result<Vec<_>>>()? {
            handed.push(if delete {
                Handed::Gone(row.key())
            } else {
                Handed::Row(self.keep_content(name, row.json()).await?)
            });
        }
        let writer = Writer::Operator(self);
        writer.hand_in(place, handed).await?;
        // Asked after the records are stored, so that either this or a `resume` sees the other.
        let paused = !self.runs_by_itself(&config, name).await?;
        let run = if paused || records.is_empty() {
            None
        } else {
            writer.start_inbox_run(place, revision, RunTrigger::Push).await?
        };
        Ok(Pushed {
            route: name.to_owned(),
            partition: place.partition.to_owned(),
            records: records.len() as u64,
            paused,
            run,
        })
    }
}
