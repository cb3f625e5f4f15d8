//! `diff`: prints the rows that differ, a part at a time.

use erpsync_engine::{FieldChange, Listing, RowChangeKind, RowDiff};

use crate::args::RouteArgs;
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::output::{Output, or_dash, word};

pub(super) async fn diff(client: &Client, of: &RouteArgs, from: u64, to: u64, output: &mut Output) -> Result<Exit> {
    let endpoint = Endpoint::new(["routes", &of.route, "diff"]).with("partition", of.partition.as_ref());
    let mut differs = false;
    let show = |Listing::<RowDiff> { items: rows, next }| {
        differs |= !rows.is_empty();
        for row in &rows {
            if output.json { output.list_item(row)? } else { output.say_all(&describe(row))? }
        }
        Ok(next)
    };
    client.get_parts(endpoint.with("from", Some(from)).with("to", Some(to)), show).await?;
    if output.json {
        output.end_list()?;
    } else if !differs {
        output.say("No rows differ.")?;
    }
    Ok(Exit::Done)
}

fn describe(row: &RowDiff) -> Vec<String> {
    let field = |FieldChange { field, before, after }: &FieldChange| {
        format!("  {field}: {} -> {}", or_dash(before.as_ref()), or_dash(after.as_ref()))
    };
    let fields = row.fields.iter().filter(|_| row.change == RowChangeKind::Updated).map(field);
    [format!("{} {}", word(row.change), row.key)].into_iter().chain(fields).collect()
}
