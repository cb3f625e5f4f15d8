//! Magento 2's REST API as a source and a target.

mod check;
pub(crate) mod config;
mod entities;
mod errors;
mod filter;
mod lists;
mod middleware;
mod search;
mod shop;
mod signature;
mod source;
mod target;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::config::{Auth, Config, Writes};
use erpsync_http::{Clients, Connector, Context, Opening, Queue, Result, Source, Target, TargetReader, rest};

use self::middleware::ShopMiddleware;
use self::shop::{ALL, Entity, Shop, folded, is_blank, list, value_of, whole};
use self::signature::Integration;
use self::source::MagentoSource;
use self::target::{MagentoReader, MagentoTarget};

pub(crate) fn open(context: Arc<Context>) -> impl Connector {
    Magento(Clients::new(context))
}

struct Magento(Clients<Shop>);

impl Magento {
    fn shop(&self, partition: &str) -> Result<Arc<Shop>> {
        self.0.get(partition, |mut client| {
            let context = self.0.context();
            let text = |template: &str| context.text(template, Some(partition));
            let integration = match &context.connection.auth {
                Some(Auth::Oauth1 { consumer_key, consumer_secret, access_token, token_secret }) => Some(Integration {
                    consumer_key: text(consumer_key)?,
                    consumer_secret: text(consumer_secret)?,
                    access_token: text(access_token)?,
                    token_secret: text(token_secret)?,
                }),
                _ => None,
            };
            client.middleware = Some(Arc::new(ShopMiddleware::new(&client, integration)));
            Ok(Shop { client: Arc::new(client), lists: Default::default() })
        })
    }
}

#[async_trait]
impl Connector for Magento {
    fn source(&self, opening: Opening<'_>) -> Result<Arc<dyn Source>> {
        let Opening { route, partition, .. } = opening;
        let shop = self.shop(partition)?;
        shop.client.hide_credentials_of(route);
        Ok(Arc::new(MagentoSource::new(shop, &route.source, partition)?))
    }

    fn target(&self, opening: Opening<'_>, partition: &str) -> Result<Arc<dyn Target>> {
        let (shop, target) = (self.shop(partition)?, opening.target()?);
        let Writes::Entity { entity, matches, .. } = &target.writes else {
            return rest::target(shop.client.clone(), opening);
        };
        shop.client.hide_credentials_of(opening.route);
        Ok(Arc::new(MagentoTarget::new(shop, opening, entity, matches)?))
    }

    async fn reader(&self, opening: Opening<'_>, partition: &str) -> Result<Arc<dyn TargetReader>> {
        let (shop, target) = (self.shop(partition)?, opening.target()?);
        let Writes::Entity { entity, matches, .. } = &target.writes else {
            return rest::reader(shop.client.clone(), opening);
        };
        shop.client.hide_credentials_of(opening.route);
        Ok(Arc::new(MagentoReader::open(MagentoTarget::new(shop, opening, entity, matches)?, opening, entity).await?))
    }

    fn queue(&self, opening: Opening<'_>) -> Result<Arc<dyn Queue>> {
        rest::queue(self.shop(opening.partition)?.client.clone(), opening, false)
    }

    async fn probe(&self, config: &Config, partition: &str) -> Result<()> {
        check::check(&self.shop(partition)?, self.0.context(), config, partition).await
    }
}
