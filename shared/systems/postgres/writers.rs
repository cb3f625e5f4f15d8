//! Keeps two routes from overwriting each other in one table, where secrets or two names for a host hide that from
//! `check`.

use erpsync_core::config::{Config, Mirror};
use erpsync_http::{Digest, Host, Result, connection, refused};

use super::database::address;

/// The routes that write a table of one name, in whichever database.
///
/// A load stores its route's signature with the partition's version. A signature covers the route's name and the
/// database's address, so a route that is renamed, removed or pointed elsewhere no longer claims the table.
pub(crate) struct Writers {
    pub(super) own: Digest,
    others: Vec<Other>,
}

struct Other {
    route: String,
    signature: Digest,
    /// Whether the addresses alone show that it is the same table.
    is_same_table: bool,
}

impl Writers {
    pub(crate) async fn of(host: &Host, config: &Config, name: &str, own: &Mirror) -> Self {
        // A connection that cannot be opened writes nothing, and must not hold up the others.
        let place_of = async |mirror: &Mirror| {
            let connection = connection(config, &mirror.connection).ok()?;
            let secrets = host.secrets_of(&mirror.connection, connection).await.ok()?;
            Some((address(connection, &secrets)?, mirror.schema.clone()))
        };
        let (own_place, mut others) = (place_of(own).await, Vec::new());
        for (route, definition) in &config.routes {
            if let Some(mirror) = &definition.mirror
                && mirror.table == own.table
                && route != name
            {
                let place = place_of(mirror).await;
                let is_same_table = place.is_some() && place == own_place;
                others.push(Other { route: route.clone(), signature: Digest::of_json(&(route, place)), is_same_table });
            }
        }
        Self { own: Digest::of_json(&(name, own_place)), others }
    }

    pub(crate) fn refuse_same_address(&self, table: &str) -> Result<()> {
        refuse(self.others.iter().find(|other| other.is_same_table), table)
    }

    pub(super) fn refuse_other(&self, signature: Option<Digest>, table: &str) -> Result<()> {
        refuse(self.others.iter().find(|other| Some(other.signature) == signature), table)
    }
}

fn refuse(other: Option<&Other>, table: &str) -> Result<()> {
    other.map_or(Ok(()), |Other { route, .. }| {
        Err(refused(format!(
            "route `{route}` writes table `{table}` of this database too, and they would overwrite each other; \
             give each route a `table` of its own, or name two different schemas"
        )))
    })
}
