//! The divisions that the user can open, their state, and the user's rights in them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use erpsync_http::odata::Service;
use erpsync_http::{Call, Fault, RemoteError, Result, json, lock, urls};
use jiff::Timestamp;
use serde_json::Value;

const ACTIVE: &str = "1";
/// How long the dates are cached. Noticing a move late loses nothing, since a position includes the dates that it was
/// made under.
const MOVES_KEPT: Duration = Duration::from_secs(300);
const BLOCKED_WAIT: Duration = Duration::from_secs(300);

/// The active ones. `service_of` opens a division, since even the list has one in its address.
pub(crate) async fn divisions(
    outside: &Service,
    known: &[&String],
    service_of: impl Fn(&str) -> Result<Arc<Service>>,
) -> Result<Vec<String>> {
    let (me, _) = outside.list(urls::below(&outside.client.base, "api/v1/current/Me?$select=CurrentDivision")).await?;
    let current = me.first().map(|me| &me["CurrentDivision"]).filter(|code| !code.is_null()).map(json::plain);
    let current = current.ok_or_else(|| RemoteError::new(Fault::Malformed, "Exact names no division for this user"))?;
    let list = async |code: &str| {
        let service = service_of(code)?;
        service.list(service.url("system/Divisions", &[("$select", "Code,Status")])).await
    };
    // The division that the user opened last may be outside the consent, or out of calls.
    let is_its_own = |fault| matches!(fault, Fault::Access | Fault::Throttled { .. } | Fault::Rationed { .. });
    let (rows, _) = match (list(&current).await, known.iter().find(|known| ***known != current)) {
        (Err(error), Some(other)) if is_its_own(error.fault) => list(other).await?,
        (outcome, _) => outcome?,
    };
    Ok(rows.iter().filter(|row| json::plain(&row["Status"]) == ACTIVE).map(|row| json::plain(&row["Code"])).collect())
}

/// Fails for the first of `codes` that the user cannot open.
pub(crate) async fn check_divisions(service: &Service, codes: &[String]) -> Result<()> {
    let (rows, _) = service.list(service.url("system/Divisions", &[("$select", "Code")])).await?;
    let lacking = codes.iter().find(|code| rows.iter().all(|row| json::plain(&row["Code"]) != **code));
    lacking.map_or(Ok(()), |code| Err(no_access(code)))
}

fn no_access(code: &str) -> RemoteError {
    let message = format!("the Exact user cannot open division {code}, or has given no consent for it");
    RemoteError::new(Fault::Access, message)
}

/// When a division was last moved or linked, which gives all its rows new timestamps.
#[derive(Default)]
pub(crate) struct MoveDates(Mutex<Option<(Timestamp, String)>>);

impl MoveDates {
    pub(crate) async fn latest(&self, service: &Service, code: &str) -> Result<String> {
        let now = service.client.clock.now();
        if let Some((_, moves)) = lock(&self.0).clone().filter(|(until, _)| now < *until) {
            return Ok(moves);
        }
        let fields = "Code,BlockingStatus,DivisionMoveDate,DivisionHRLinkUnlinkDate";
        let url = service.url("system/Divisions", &[("$select", fields), ("$filter", &format!("Code eq {code}"))]);
        let (rows, _) = service.list(url).await?;
        let division = rows.iter().find(|row| json::plain(&row["Code"]) == code).ok_or_else(|| no_access(code))?;
        if division["BlockingStatus"].as_u64().is_some_and(|status| status != 0) {
            let message = format!("division {code} is blocked for a backup, a conversion or a copy");
            return Err(RemoteError::new(Fault::Throttled { until: now + BLOCKED_WAIT }, message));
        }
        let moves = format!("{} {}", division["DivisionMoveDate"], division["DivisionHRLinkUnlinkDate"]);
        *lock(&self.0) = Some((now + MOVES_KEPT, moves.clone()));
        Ok(moves)
    }
}

/// For an endpoint that shows no row, as it does to a user without the right to read it.
pub(crate) async fn check_rights(service: &Service, entity: &str) -> Result<()> {
    // Only the ordinary spelling is documented, but not every sync or bulk endpoint has one.
    let ordinary = entity.strip_prefix("sync/").or(entity.strip_prefix("bulk/"));
    for endpoint in ordinary.into_iter().chain([entity]) {
        let url = service.url("users/UserHasRights", &[("endpoint", &format!("'{endpoint}'")), ("action", "'GET'")]);
        let reply = service.client.send(Call::get(url)).await?;
        let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        // Not every endpoint can be asked about, so only a plain no counts.
        if [&answer["d"]["UserHasRights"], &answer["d"], &answer].into_iter().all(|it| *it != false) {
            return Ok(());
        }
    }
    Err(RemoteError::new(Fault::Access, format!("the Exact user has no right to read {entity}, so it looks empty")))
}
