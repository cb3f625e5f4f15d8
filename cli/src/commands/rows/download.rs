//! Fetches an export's parts, one at a time.

use erpsync_engine::{ExportPart, ExportedRow, PartitionRows};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::args::RowsArgs;
use crate::client::{Client, Endpoint};
use crate::commands::lists::route_endpoint;
use crate::failure::{Failure, Result};

pub(super) struct Download<'a> {
    client: &'a Client,
    endpoint: Endpoint,
    part: ExportPart,
}

#[derive(Serialize)]
pub(super) struct Downloaded {
    pub partition: String,
    pub version: Option<u64>,
    pub rows: u64,
}

impl<'a> Download<'a> {
    pub(super) async fn begin(client: &'a Client, args: &RowsArgs) -> Result<Self> {
        let endpoint = route_endpoint(&args.of, "export").with("version", args.version).with("held", Some(args.held));
        Ok(Self { client, part: client.get(endpoint.clone()).await?, endpoint })
    }

    /// The first part, which also describes the whole export.
    pub(super) fn about(&self) -> &ExportPart {
        &self.part
    }

    /// A long row that came in pieces is joined before `take` gets it.
    pub(super) async fn each(self, mut take: impl FnMut(&PartitionRows) -> Result<()>) -> Result<Vec<Downloaded>> {
        let Self { client, endpoint, mut part } = self;
        let (mut partitions, mut pieces) = (Vec::<Downloaded>::new(), String::new());
        loop {
            for mut rows in part.items {
                if let Some(piece) = rows.piece.take() {
                    pieces.push_str(&piece.text);
                    if piece.last {
                        let row = RawValue::from_string(std::mem::take(&mut pieces)).map_err(Failure::failed)?;
                        rows.rows.push(ExportedRow { key: piece.key, row });
                    }
                }
                take(&rows)?;
                let PartitionRows { partition, version, rows, .. } = rows;
                let count = rows.len() as u64;
                match partitions.last_mut().filter(|last| last.partition == partition) {
                    Some(last) => last.rows += count,
                    None => partitions.push(Downloaded { partition, version, rows: count }),
                }
            }
            let Some(after) = part.next else { return Ok(partitions) };
            part = client.get(endpoint.clone().with("after", Some(after))).await?;
        }
    }
}
