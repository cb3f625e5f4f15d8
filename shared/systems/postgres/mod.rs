//! PostgreSQL, whose tables mirror the versions of routes.

mod columns;
pub(crate) mod config;
mod database;
mod load;
mod reader;
mod shown;
mod table;
mod types;
mod values;
mod versions;
mod writers;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::{Config, Mirror};
use erpsync_core::mirror::Table;
use erpsync_http::{Connector, Context, Opening, Result, TargetReader};

use self::database::Database;
use self::reader::TableReader;
use self::table::PostgresTable;
use self::writers::Writers;

pub(crate) fn open(context: Arc<Context>) -> impl Connector {
    Postgres(context)
}

struct Postgres(Arc<Context>);

#[async_trait]
impl Connector for Postgres {
    async fn table(&self, config: &Config, route: &str, mirror: &Mirror) -> Result<Box<dyn Table>> {
        let database = Database::connect(&self.0).await?;
        let writers = Writers::of(&self.0.host, config, route, mirror).await;
        Ok(Box::new(PostgresTable::open(database, mirror, writers).await?))
    }

    async fn reader(&self, opening: Opening<'_>, _: &str) -> Result<Arc<dyn TargetReader>> {
        Ok(Arc::new(TableReader::open(self.0.clone(), opening).await?))
    }

    async fn probe(&self, config: &Config, _: &str) -> Result<()> {
        let database = Database::connect(&self.0).await?;
        for (name, route) in &config.routes {
            let Some(mirror) = route.mirror.as_ref().filter(|it| it.connection == self.0.name) else { continue };
            Writers::of(&self.0.host, config, name, mirror).await.refuse_same_address(&mirror.table)?;
            table::check_rights(&database, mirror).await?;
        }
        Ok(())
    }
}
