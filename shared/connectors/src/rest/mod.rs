//! Systems that are described request by request in the configuration.

pub(crate) mod companies;
mod list;
mod lookup;
mod next;
pub(crate) mod queue;
mod readings;
mod request;
mod source;
mod target;
mod text_body;

use erpsync_core::connector::RemoteError;
use reqwest::Method;

pub(crate) use list::Memory;
pub(crate) use readings::Remember;
pub(crate) use source::RestSource;
pub(crate) use target::RestTarget;

use crate::http::{Call, Client};

/// Many APIs have nothing at their root, so only a refusal of the credentials or an outage fails.
pub(crate) async fn probe(client: &Client, method: Method) -> Result<(), RemoteError> {
    let reply = client.send(Call { method, ..Call::get(client.base.clone()) }).await?;
    if matches!(reply.status.as_u16(), 401 | 403 | 500 | 502..) { Err(reply.failure()) } else { Ok(()) }
}
