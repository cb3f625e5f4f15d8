//! Exact Online's REST API. A partition is a division.

pub(crate) mod config;
mod dialect;
mod divisions;
mod entities;
mod grant;
mod quota;
mod subscriptions;
mod sync;
mod tokens;
mod watermark;
pub(crate) mod webhook;

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use erpsync_core::config::{Config, Route};
use erpsync_http::odata::{MetadataCache, ODataSource, Service};
use erpsync_http::{
    Clients, Connector, ConsentFlow, Context, NO_PARTITION, Opening, Result, Source, Subscription, SubscriptionRequest,
    lock,
};

use self::dialect::ExactDialect;
use self::divisions::MoveDates;
use self::quota::Quota;
use self::sync::SyncSource;
use self::tokens::RotatingTokens;

pub(crate) fn open(context: Arc<Context>) -> impl Connector {
    ExactOnline { divisions: Clients::new(context), tokens: Mutex::default() }
}

struct ExactOnline {
    divisions: Clients<Division>,
    /// All divisions share them.
    tokens: Mutex<Option<Arc<RotatingTokens>>>,
}

struct Division {
    service: Arc<Service>,
    moves: Arc<MoveDates>,
}

impl ExactOnline {
    fn division(&self, code: &str) -> Result<Arc<Division>> {
        self.divisions.get(code, |mut client| {
            client.login = Some(self.tokens()?);
            client.middleware = Some(Arc::new(Quota(self.divisions.factory.context.clone())));
            let service =
                Service::new(client, Arc::new(ExactDialect { code: code.to_owned() }), MetadataCache::default());
            Ok(Division { service: Arc::new(service), moves: Arc::default() })
        })
    }

    fn tokens(&self) -> Result<Arc<RotatingTokens>, String> {
        let mut known = lock(&self.tokens);
        let tokens = known.clone().map_or_else(|| RotatingTokens::new(&self.divisions.factory).map(Arc::new), Ok)?;
        Ok(known.insert(tokens).clone())
    }

    /// Reads one row of the route's entities. Exact shows no rows where rights are missing, so an empty one is checked.
    async fn check_route(&self, route: &Route, partition: &str) -> Result<()> {
        let context = self.divisions.context();
        let division = self.division(partition)?;
        let service = &division.service;
        let mut empty = Vec::new();
        if let Some(source) = context.source_of(route) {
            let shows_a_row = if source.has_change_feed {
                SyncSource::new(&division, source, partition)?.shows_a_row().await?
            } else {
                ODataSource::new(service.clone(), source, partition, context.connection.zone())?.shows_a_row().await?
            };
            empty.extend(source.entity.as_ref().filter(|_| !shows_a_row));
        }
        if let Some(entity) = context.entity_written_by(route)
            && !service.shows_a_row(entity).await?
        {
            empty.push(entity);
        }
        for entity in empty {
            divisions::check_rights(service, entity).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Connector for ExactOnline {
    fn source(&self, opening: Opening<'_>) -> Result<Arc<dyn Source>> {
        let division = self.division(opening.partition)?;
        if !opening.route.source.has_change_feed {
            return division.service.clone().source(opening);
        }
        division.service.client.hide_credentials_of(opening.route);
        Ok(Arc::new(SyncSource::new(&division, &opening.route.source, opening.partition)?))
    }

    fn odata(&self, partition: &str) -> Result<Arc<Service>> {
        Ok(self.division(partition)?.service.clone())
    }

    async fn partitions(&self) -> Result<Vec<String>> {
        let connection = &self.divisions.context().connection;
        let known = Vec::from_iter(connection.partitions.iter().filter(|it| connection.is_listed(it)));
        divisions::divisions(&*self.odata(NO_PARTITION)?, &known, |code| self.odata(code)).await
    }

    async fn probe(&self, config: &Config, partition: &str) -> Result<()> {
        let Division { service, moves } = &*self.division(partition)?;
        moves.latest(service, partition).await?;
        divisions::check_divisions(service, &self.divisions.context().connection.partitions).await?;
        for (name, route) in &config.routes {
            self.check_route(route, partition).await.map_err(|error| error.in_route(name))?;
        }
        Ok(())
    }

    fn consent(&self) -> Result<Arc<dyn ConsentFlow>, String> {
        Ok(self.tokens()?)
    }

    async fn subscribe(&self, wanted: SubscriptionRequest<'_>) -> Result<Vec<Subscription>> {
        let service = self.odata(wanted.partition)?;
        service.client.scrubber.learn_token(wanted.secret);
        subscriptions::subscribe(&service, wanted).await
    }

    async fn flush(&self) {
        let tokens = lock(&self.tokens).clone();
        if let Some(tokens) = tokens {
            tokens.flush().await;
        }
    }
}
