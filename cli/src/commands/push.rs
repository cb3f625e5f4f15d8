//! `push`: checks and stores records, and then runs their route.

use std::fs::File;
use std::io::IsTerminal;
use std::ops::Range;
use std::path::Path;

use erpsync_api::{PushCheck, Records};
use erpsync_engine::{Pushed, RunOptions, UnfitRecord};
use serde_json::json;

use super::queue::queues;
use super::results::describe;
use super::run::{conclude, run_to_end};
use crate::args::PushArgs;
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::input::read_up_to;
use crate::output::{Output, count, tell};

/// The whole input is held in memory, since it is checked before any of it is stored.
const INPUT_MB: u64 = 500;

/// A Lambda takes 6 MB, and gets the body as a JSON string, whose escapes can double it.
const REQUEST_BYTES: usize = 2_500_000;

pub(super) async fn push(client: &Client, args: &PushArgs, output: &mut Output) -> Result<Exit> {
    let file = args.file.as_deref().filter(|file| *file != Path::new("-"));
    let name = file.map_or_else(|| "standard input".to_owned(), |file| format!("`{}`", file.display()));
    let refusal = |why: String| Failure::wrong_call(format!("{name}: {why}; nothing is stored"));
    let text = read(file).map_err(refusal)?;
    let records = Records::find(&text).map_err(refusal)?;
    let requests = requests(&records).map_err(refusal)?;
    let body = |request: &Range<usize>| format!("[{}]", records.all()[request.clone()].join(","));

    let check = Endpoint::new(["routes", &args.route, "records", "check"]).with("partition", args.partition.as_ref());
    for request in &requests {
        let PushCheck { unfit } = client.post_text(check.clone(), body(request)).await?;
        if let Some(UnfitRecord { record, error }) = unfit {
            return Err(refusal(format!("{}: {error}", records.location(request.start + record))));
        }
    }
    // One run after the last request makes one version of the whole input.
    let store = Endpoint::new(["routes", &args.route, "records"])
        .with("partition", args.partition.as_ref())
        .with("delete", Some(args.delete))
        .with("run", Some(false));
    let send = async |request: &Range<usize>| {
        client.post_text::<Pushed>(store.clone(), body(request)).await.inspect_err(|_| {
            if request.start > 0 {
                let stored = request.start;
                tell(&format!("warning: the first {stored} records are in the inbox; pushing them again is safe"));
            }
        })
    };
    let mut pushed = send(&requests[0]).await?;
    for request in &requests[1..] {
        pushed = send(request).await?;
    }
    run_pushed(client, Pushed { records: records.all().len() as u64, ..pushed }, args.delete, output).await
}

fn read(file: Option<&Path>) -> Result<String, String> {
    let (most_bytes, limit) = (INPUT_MB * 1_000_000, format!("{INPUT_MB} MB"));
    if let Some(file) = file {
        return read_up_to(File::open(file).map_err(|error| error.to_string())?, most_bytes, &limit);
    }
    if std::io::stdin().is_terminal() {
        tell("Reading records from standard input.");
    }
    read_up_to(std::io::stdin(), most_bytes, &limit)
}

/// Splits the records into requests. There is at least one, even without records.
fn requests(records: &Records<'_>) -> Result<Vec<Range<usize>>, String> {
    let (mut requests, mut first, mut bytes) = (Vec::new(), 0, 0);
    for (index, record) in records.all().iter().enumerate() {
        if record.len() > REQUEST_BYTES {
            let location = records.location(index + 1);
            return Err(format!("{location}: it is {} bytes long, and the limit is {REQUEST_BYTES}", record.len()));
        }
        if bytes + record.len() > REQUEST_BYTES {
            requests.push(first..index);
            (first, bytes) = (index, 0);
        }
        bytes += record.len() + 1;
    }
    requests.push(first..records.all().len());
    Ok(requests)
}

async fn run_pushed(client: &Client, pushed: Pushed, delete: bool, output: &mut Output) -> Result<Exit> {
    let Pushed { route, partition, records, paused, .. } = &pushed;
    let what = if delete { count(*records, "delete", "deletes") } else { count(*records, "record", "records") };
    let stored = format!("Pushed {what} to route {route}.");
    if *records == 0 {
        return output.done(&pushed, |_| vec![stored]);
    }
    if *paused {
        let obstacle = queues(client, Some(route), None, None).await?.pop().and_then(|queue| queue.obstacle);
        let why = obstacle.unwrap_or_else(|| "the route is paused".into());
        let waits = format!("Since {why}, the inbox waits for `erpsync run {route}` or `erpsync resume {route}`.");
        return output.done(&pushed, |_| vec![stored, waits]);
    }
    let options = RunOptions { routes: vec![route.clone()], partition: Some(partition.clone()), ..Default::default() };
    let report = run_to_end(client, &options).await.inspect_err(|_| {
        tell(&format!("warning: all records are stored; `erpsync run {route}` ingests any that are left"));
    })?;
    let mut document = json!(pushed);
    if let (Some(document), serde_json::Value::Object(run)) = (document.as_object_mut(), json!(report)) {
        document.extend(run);
    }
    conclude(&report, &document, [vec![stored], describe(&report)].concat(), output)
}
