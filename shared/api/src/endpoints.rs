//! The table of endpoints. The router and the OpenAPI document are both built from it.
//!
//! The types of an endpoint's parameters, body and reply are those of its handler.

use axum::http::Method;

use crate::access::Permission::{
    BothRead, ConfigurationFull, ConfigurationRead, EitherRead, ExecutionFull, ExecutionRead,
};
use crate::handlers::{access, configuration, queue, records, routes, runs, verifications};
use crate::routing::Endpoint;

const GET: Method = Method::GET;
const POST: Method = Method::POST;
const PUT: Method = Method::PUT;
const DELETE: Method = Method::DELETE;

/// Grouped by their tags in the OpenAPI document.
pub(crate) fn all() -> Vec<(&'static str, Vec<Endpoint>)> {
    vec![
        ("Configuration", configuration()),
        ("Connections", connections()),
        ("Access", access()),
        ("Runs", runs()),
        ("Routes", routes()),
        ("Records", records()),
        ("Queue", queue()),
        ("Verification", verifications()),
        ("Webhooks", webhooks()),
        ("Retention", retention()),
    ]
}

fn configuration() -> Vec<Endpoint> {
    vec![
        Endpoint::new(PUT, "/config", ConfigurationFull, configuration::apply)
            .named("applyConfig", "Save a configuration as the draft"),
        Endpoint::new(POST, "/config/check", ConfigurationFull, configuration::check)
            .named("checkConfig", "Check a configuration, and try its connections")
            .note("It sends stored secrets to the addresses that the configuration names."),
        Endpoint::new(POST, "/config/activate", ConfigurationFull, configuration::activate)
            .named("activateDraft", "Activate the draft"),
        Endpoint::new(POST, "/config/rollback", ConfigurationFull, configuration::rollback)
            .named("rollBack", "Go back to the configuration that was active before"),
        Endpoint::new(GET, "/config/revisions", ConfigurationRead, configuration::revisions)
            .named("listRevisions", "List the draft, the active configuration and up to 10 earlier ones"),
        Endpoint::new(GET, "/config/revisions/{revision}", ConfigurationRead, configuration::revision)
            .named("getRevision", "Get a stored configuration")
            .note("Without `full`, credentials that are written in the text are cut out."),
        Endpoint::new(GET, "/plan", BothRead, configuration::plan).named("getPlan", "Show what the draft changes"),
        Endpoint::new(GET, "/plan/routes/{route}", BothRead, configuration::plan_records)
            .named("planRecords", "Show what a revision would do to part of a route's records"),
        Endpoint::new(PUT, "/secrets/{name}", ConfigurationFull, configuration::set_secret)
            .named("setSecret", "Set a secret"),
    ]
}

fn connections() -> Vec<Endpoint> {
    vec![
        Endpoint::new(GET, "/connections", EitherRead, configuration::connections)
            .named("listConnections", "List the connections"),
        Endpoint::new(POST, "/connections/{connection}/subscribe", ConfigurationFull, configuration::subscribe)
            .named("subscribe", "Subscribe to a connection's events")
            .note("A part takes 8 partitions. After the last part, upkeep renews the subscriptions."),
        Endpoint::new(POST, "/connections/{connection}/consent", ConfigurationFull, configuration::ask_for_consent)
            .named("askForConsent", "Get the address at which a person gives consent"),
        Endpoint::new(GET, "/connections/{connection}/consent", ConfigurationFull, configuration::consent)
            .named("getConsent", "See whether consent has come"),
        Endpoint::new(PUT, "/connections/{connection}/consent", ConfigurationFull, configuration::answer_consent)
            .named("answerConsent", "Submit consent where nothing answers at the redirect URL")
            .body_note("The redirect's parameters: `state`, and `code` or `error`."),
    ]
}

fn access() -> Vec<Endpoint> {
    vec![
        Endpoint::new(GET, "/tokens", ConfigurationFull, access::tokens).named("listTokens", "List the tokens"),
        Endpoint::new(POST, "/tokens", ConfigurationFull, access::create_token).named("createToken", "Create a token"),
        Endpoint::new(DELETE, "/tokens/{name}", ConfigurationFull, access::revoke_token)
            .named("revokeToken", "Revoke a token, and end its sessions"),
        Endpoint::new(GET, "/audit", EitherRead, access::audit).named("listAudit", "List who did what, newest first"),
    ]
}

fn runs() -> Vec<Endpoint> {
    vec![
        Endpoint::new(GET, "/runs", ExecutionRead, runs::list).named("listRuns", "List runs, newest first"),
        Endpoint::new(POST, "/runs", ExecutionFull, runs::start)
            .named("startRun", "Start a run of several routes")
            .accepted("It has begun. Poll it until its `state` is no longer `running`."),
        Endpoint::new(POST, "/routes/{route}/runs", ExecutionFull, runs::start_for_route)
            .named("startRouteRun", "Start a run of one route")
            .body_note("The path's route stands in for `routes`.")
            .accepted("It has begun. Poll it until its `state` is no longer `running`."),
        Endpoint::new(GET, "/runs/{run}", ExecutionRead, runs::progress).named("getRun", "Get a run with its progress"),
        Endpoint::new(GET, "/runs/{run}/partitions", ExecutionRead, runs::results)
            .named("listRunResults", "List a run's results by partition"),
        Endpoint::new(POST, "/runs/{run}/nudge", ExecutionFull, runs::nudge)
            .named("nudgeRun", "Send a run's queue messages again"),
        Endpoint::new(POST, "/runs/{run}/cancel", ExecutionFull, runs::cancel)
            .named("cancelRun", "Cancel a run")
            .accepted("Its `state` becomes `cancelled` once a worker has handled the request."),
    ]
}

fn routes() -> Vec<Endpoint> {
    vec![
        Endpoint::new(GET, "/routes", ExecutionRead, routes::list)
            .named("listRoutes", "List the routes with their status"),
        Endpoint::new(POST, "/routes/{route}/resume", ExecutionFull, routes::resume)
            .named("resumeRoute", "Switch a route's triggers on"),
        Endpoint::new(POST, "/routes/{route}/pause", ExecutionFull, routes::pause)
            .named("pauseRoute", "Switch a route's triggers off"),
        Endpoint::new(GET, "/routes/{route}/partitions", ExecutionRead, routes::partitions)
            .named("listPartitions", "List a route's partitions"),
        Endpoint::new(GET, "/routes/{route}/versions", ExecutionRead, routes::versions)
            .named("listVersions", "List a route's versions"),
        Endpoint::new(GET, "/routes/{route}/rows", ExecutionRead, routes::rows)
            .named("listRows", "List a version's rows"),
        Endpoint::new(GET, "/routes/{route}/export", ExecutionRead, routes::export)
            .named("exportRows", "List rows with their partitions, versions, keys and declared types"),
        Endpoint::new(GET, "/routes/{route}/diff", ExecutionRead, routes::diff)
            .named("diffVersions", "List the rows that differ between two versions, in key order"),
    ]
}

fn records() -> Vec<Endpoint> {
    vec![
        Endpoint::new(POST, "/routes/{route}/records", ExecutionFull, records::push)
            .named("pushRecords", "Push records")
            .note("After a 400 nothing is stored. After a 5xx some may be; send them again.")
            .accepted("The records are stored."),
        Endpoint::new(POST, "/routes/{route}/records/check", ExecutionFull, records::check_push)
            .named("checkRecords", "Check records, and store none")
            .ignores(&["delete", "run"]),
        Endpoint::new(GET, "/records", ExecutionRead, records::search)
            .named("findRecords", "Find records by key or label"),
        Endpoint::new(GET, "/routes/{route}/trace", ExecutionRead, records::trace)
            .named("traceRecord", "Show a record's history and present state"),
        Endpoint::new(PUT, "/routes/{route}/link", ExecutionFull, records::set_link)
            .named("setLink", "Say which record of the target a key is")
            .note("It only queues the record."),
        Endpoint::new(DELETE, "/routes/{route}/link", ExecutionFull, records::clear_link)
            .named("clearLink", "Forget which record of the target a key is")
            .note("It only queues the record."),
        Endpoint::new(POST, "/routes/{route}/links/keep", ExecutionFull, records::keep_links)
            .named("keepLinks", "Say that a target with another address is the same system")
            .note("It sends nothing."),
        Endpoint::new(POST, "/routes/{route}/links/reset", ExecutionFull, records::reset_links)
            .named("resetLinks", "Say that the target is another system, so that links start afresh")
            .note("The route's next run sends every record."),
    ]
}

fn queue() -> Vec<Endpoint> {
    vec![
        Endpoint::new(GET, "/lanes", ExecutionRead, queue::lanes)
            .named("listLanes", "List the lanes, and what each is doing"),
        Endpoint::new(GET, "/queues", ExecutionRead, queue::queues)
            .named("listQueues", "List the routes with their lanes"),
        Endpoint::new(GET, "/routes/{route}/queue", ExecutionRead, queue::entries)
            .named("listEntries", "List a route's entries"),
        Endpoint::new(POST, "/routes/{route}/queue/retry", ExecutionFull, queue::retry)
            .named("retryEntries", "Retry entries")
            .note("It only queues them. A run with the action `deliver` and `only_due` sends them."),
        Endpoint::new(POST, "/routes/{route}/queue/skip", ExecutionFull, queue::skip)
            .named("skipEntries", "Skip entries"),
        Endpoint::new(POST, "/routes/{route}/queue/resolve", ExecutionFull, queue::resolve)
            .named("resolveConflicts", "Let one side win conflicts")
            .note("It only queues them. A run of the route and its `pair`, with `deliver` and `only_due`, sends them."),
    ]
}

fn verifications() -> Vec<Endpoint> {
    vec![
        Endpoint::new(GET, "/runs/{run}/findings", ExecutionRead, verifications::of_run)
            .named("listRunFindings", "List the records that a run found not to match")
            .note("A run with the action `verify` makes them. A partition keeps those of its last 5 verifications."),
        Endpoint::new(GET, "/routes/{route}/findings", ExecutionRead, verifications::of_route)
            .named("listFindings", "List the records that did not match when a route was last verified")
            .note("Previews, and verifications of some keys, do not count."),
    ]
}

fn webhooks() -> Vec<Endpoint> {
    vec![
        Endpoint::new(GET, "/webhooks", ExecutionRead, routes::collecting_events)
            .named("listCollectingRoutes", "List the routes that collect events")
            .ignores(&["after", "limit"]),
        Endpoint::new(GET, "/routes/{route}/webhooks", ExecutionRead, routes::loops)
            .named("listLoops", "List a route's webhook loops"),
        Endpoint::new(POST, "/routes/{route}/webhooks/assume-live", ExecutionFull, routes::assume_live)
            .named("assumeLive", "Assume that a route's webhook loops are live")
            .ignores(&["limit"]),
    ]
}

fn retention() -> Vec<Endpoint> {
    vec![
        Endpoint::new(POST, "/clean-up", ExecutionFull, routes::clean_up)
            .named("cleanUp", "Have a worker do the clean-up that is due")
            .note("The tick does so by itself. Repeat it until `working` is false."),
        Endpoint::new(GET, "/removed-routes", EitherRead, routes::removed)
            .named("listRemovedRoutes", "List the routes that have left the configuration, and still hold data")
            .ignores(&["limit"]),
        Endpoint::new(POST, "/routes/{route}/purge", ConfigurationFull, routes::purge)
            .named("purgeRoute", "Remove all that is stored of a route that has left the configuration")
            .note("It cannot be undone, and touches no source or target.")
            .accepted("The purge has ended once the route has left the list of removed routes."),
    ]
}
