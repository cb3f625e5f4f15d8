//! Accepts the records that are pushed through the API.

use bytes::Bytes;

use crate::base::{Config, Deserialize, Error, Feed, JsonSchema, Result, Row, Serialize};
use crate::dispatcher::Engine;
use crate::records::{IngestRecord, PartitionRef, RowValidator, RunTrigger, configs};
use crate::runtime::Writer;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pushed {
    pub route: String,
    pub partition: String,
    pub records: u64,
    /// If so, the records wait in the inbox until a person runs or resumes the route.
    pub paused: bool,
    /// The run that ingests them, if this request started one.
    pub run: Option<String>,
}

/// The first record of a push that is not a valid row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "UnfitRecord")]
pub struct UnfitRecord {
    /// Counted from 1.
    pub record: usize,
    pub error: String,
}

impl Engine {
    /// [`Engine::store_pushed`], and a run if the route is resumed.
    #[crate::boxed]
    pub async fn push(&self, name: &str, partition: Option<&str>, records: &[Bytes], delete: bool) -> Result<Pushed> {
        let mut pushed = self.store_pushed(name, partition, records, delete).await?;
        if !pushed.paused && !records.is_empty() {
            let (place, (revision, _)) =
                (PartitionRef { route: name, partition: &pushed.partition }, self.active_config().await?);
            pushed.run = Writer::Operator(self).start_inbox_run(place, revision, RunTrigger::Push).await?;
        }
        Ok(pushed)
    }

    /// Stores records durably and in order, or none if one is not a row. With `delete`, their keys are deleted instead.
    #[crate::boxed]
    pub async fn store_pushed(
        &self,
        name: &str,
        partition: Option<&str>,
        records: &[Bytes],
        delete: bool,
    ) -> Result<Pushed> {
        let (_, config) = self.active_config().await?;
        let place = partition_of_push(&config, name, partition)?;
        let rows = admit(&config, name, records)
            .map_err(|UnfitRecord { record, error }| Error::Invalid(format!("record {record}: {error}")))?;
        let mut ingested = Vec::new();
        for row in rows {
            ingested.push(match (delete, &config.routes[name].source.changed) {
                (true, None) => IngestRecord::Gone(row.key()),
                (true, Some(_)) => IngestRecord::Delete(self.keep_content(name, row.json()).await?),
                (false, _) => IngestRecord::Row(self.keep_content(name, row.json()).await?),
            });
        }
        Writer::Operator(self).ingest(None, place, ingested).await?;
        Ok(Pushed {
            route: name.to_owned(),
            partition: place.partition.to_owned(),
            records: records.len() as u64,
            // Asked after the records are stored, so that either this or a `resume` sees the other.
            paused: !self.runs_by_itself(&config, name).await?,
            run: None,
        })
    }

    /// Checks a push without storing anything.
    #[crate::boxed]
    pub async fn check_push(
        &self,
        name: &str,
        partition: Option<&str>,
        records: &[Bytes],
    ) -> Result<Option<UnfitRecord>> {
        let (_, config) = self.active_config().await?;
        partition_of_push(&config, name, partition)?;
        Ok(admit(&config, name, records).err())
    }
}

fn partition_of_push<'a>(config: &'a Config, name: &'a str, partition: Option<&str>) -> Result<PartitionRef<'a>> {
    let route = configs::route(config, name)?;
    if !matches!(route.source.feed, Feed::Push) && !route.is_drained() {
        return Err(Error::Invalid(format!("route `{name}` takes no pushed records; that needs `source.push: true`")));
    }
    configs::one_partition(config, name, partition)
}

fn admit(config: &Config, route: &str, records: &[Bytes]) -> Result<Vec<Row>, UnfitRecord> {
    let mut validator = RowValidator::new(&config.routes[route]);
    let row = |(record, content)| validator.row(content).map_err(|error| UnfitRecord { record, error });
    (1..).zip(records).map(row).collect()
}
