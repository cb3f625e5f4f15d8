//! `init --from`: a connection, and a route for each entity set of an OData service.

use std::path::Path;

use erpsync_config::system::System;
use erpsync_config::{Checked, Problem, secrets_of};
use erpsync_http::odata::{EntitySet, Outline};
use erpsync_systems::SYSTEMS;
use serde_json::json;

use super::address::{Address, is_url};
use super::connection::{Connection, NAME};
use super::routes::{Proposal, Route, matching};
use super::{metadata, with_schema, write};
use crate::args::InitArgs;
use crate::failure::{Exit, Failure, Result};
use crate::input::read_file;
use crate::output::{Output, count, table_of_rows, tell};

/// More routes than this are seldom all wanted.
const MANY_ROUTES: usize = 25;
/// Keeps the file well within what `apply` can store.
const MOST_ROUTES: usize = 1000;

const INTRODUCTION: &str = "\
# Each route keeps versions of one entity set. Add `map` and `target` to send its records on, and `triggers` to run it
# by itself. `changed` must be a field that every edit moves. Only `erpsync run --type full` then finds deletes.
version: 1
";

pub(super) async fn init(from: &str, args: &InitArgs, folder: &Path, output: &mut Output) -> Result<Exit> {
    let (mut connection, outline) =
        if is_url(from) { ask_service(from, args, folder).await? } else { read_saved(from, args)? };
    if outline.sets.is_empty() {
        return Err(Failure::wrong_call("this `$metadata` has no entity sets"));
    }
    let mut sets = matching(&outline.sets, &args.entities)?;
    if args.list {
        return list(&Proposal::new(connection.system, &sets), output);
    }
    let mut warnings = Vec::new();
    if args.entities.is_empty() {
        warnings.extend(keep_standard(connection.system, &mut sets));
    }
    let proposal = Proposal::new(connection.system, &sets);
    if proposal.routes.is_empty() {
        let reasons: String = proposal.left_out.iter().take(MANY_ROUTES).map(|set| format!("\n{set}")).collect();
        return Err(Failure::wrong_call(format!("no entity set can be a route{reasons}")));
    }
    if proposal.routes.len() > MOST_ROUTES {
        let excess = format!("{} routes are more than the {MOST_ROUTES} that `init` writes", proposal.routes.len());
        return Err(Failure::wrong_call(format!("{excess}; choose sets with --entity, of those that --list shows")));
    }
    if args.timezone.is_none() && proposal.routes.iter().any(|route| route.timestamp_lacks_zone) {
        connection.suggest_timezone();
        let warning = "some timestamps carry no zone; set `timezone`, or each run reads up to a day's changes again";
        warnings.push(warning.into());
    }
    let text = with_schema(&format!("{INTRODUCTION}\n{}\n{}", connection.yaml(), proposal.yaml()));
    let checked = check(&text)?;
    write(&args.file, &text)?;
    warnings.extend(checked.warnings.iter().map(explain));
    report(args, &connection, &proposal, &checked, &warnings, output)
}

async fn ask_service(url: &str, args: &InitArgs, folder: &Path) -> Result<(Connection, Outline)> {
    if args.service_url.is_some() {
        return Err(Failure::wrong_call("--service-url is for a saved file, and --from is an address already"));
    }
    let connection = Connection::new(&Address::parse(url)?, false, args)?;
    if !connection.draft.examples.is_empty() {
        let flags: Vec<_> = connection.draft.examples.iter().map(|(_, flag)| *flag).collect();
        return Err(Failure::wrong_call(format!("to ask this service, give {}", flags.join(" and "))));
    }
    let outline = metadata::fetch(&check(&format!("version: 1\n{}", connection.yaml()))?.config, folder).await?;
    Ok((connection, outline))
}

fn read_saved(path: &str, args: &InitArgs) -> Result<(Connection, Outline)> {
    let outline = metadata::read(path)?;
    let address = args.service_url.as_deref().map_or_else(|| Ok(Address::example_for(&outline)), Address::parse)?;
    Ok((Connection::new(&address, args.service_url.is_none(), args)?, outline))
}

/// A named system has hundreds of sets, many of which a user may not read or which are no tables.
fn keep_standard(system: &dyn System, sets: &mut Vec<&EntitySet>) -> Option<String> {
    let is_standard = |set: &&EntitySet| system.standard_entity(&set.name).is_some();
    let others = sets.iter().filter(|set| !is_standard(set)).count();
    (others > 0 && others < sets.len()).then(|| {
        sets.retain(is_standard);
        format!("only standard entities got a route; --list shows {others} more, and --entity chooses any")
    })
}

/// There is no file yet for a problem to point into.
fn check(text: &str) -> Result<Checked> {
    erpsync_config::check(SYSTEMS, "", text, &mut |path| read_file(Path::new(path)))
        .map_err(|problems| Failure::wrong_call(problems.iter().map(explain).collect::<Vec<_>>().join("\n")))
}

fn explain(problem: &Problem) -> String {
    format!("{}; {}", problem.message, problem.help)
}

fn list(proposal: &Proposal, output: &mut Output) -> Result<Exit> {
    let row = |route: &Route| {
        [route.entity.clone(), route.key.join(", "), route.changed.join(", "), route.note.clone().unwrap_or_default()]
    };
    let mut lines = table_of_rows(["ENTITY", "KEY", "CHANGED", "NOTE"], proposal.routes.iter().map(row));
    lines.extend(proposal.left_out.iter().map(ToString::to_string));
    output.done(proposal, |_| lines)
}

fn report(
    args: &InitArgs,
    connection: &Connection,
    proposal: &Proposal,
    checked: &Checked,
    warnings: &[String],
    output: &mut Output,
) -> Result<Exit> {
    warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
    let (file, Proposal { routes, left_out }) = (args.file.display().to_string(), proposal);
    let to_fill_in: Vec<_> = connection.draft.examples.iter().map(|(key, _)| *key).collect();
    let secrets = Vec::from_iter(secrets_of(&checked.config.connections[NAME]));
    let document = json!({"file": file, "routes": routes, "left_out": left_out, "to_fill_in": to_fill_in,
        "secrets": secrets, "warnings": warnings});
    let with_timestamp = routes.iter().filter(|route| !route.changed.is_empty()).count();
    let written = count(routes.len() as u64, "route", "routes");
    let mut lines = vec![format!("Wrote {file}: {written}, {with_timestamp} with a change timestamp.")];
    if !left_out.is_empty() {
        let sets = count(left_out.len() as u64, "entity set is", "entity sets are");
        lines.push(format!("{sets} left out; the end of the file says why."));
    }
    if routes.len() > MANY_ROUTES && args.entities.is_empty() {
        lines.push("For fewer routes, remove the file and choose sets with --entity.".into());
    }
    if !to_fill_in.is_empty() {
        lines.push(format!("Put in the connection's own `{}`.", to_fill_in.join("`, `")));
    }
    lines.extend(secrets.iter().map(|name| format!("Runs need the secret {name}: `erpsync secret set {name}`.")));
    lines.push("Look the timestamps over. Then: `erpsync check --connect`, `apply --activate` and `run --all`.".into());
    output.done(&document, |_| lines)
}
