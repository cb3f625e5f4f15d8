//! What the three ERPs offer besides reads and writes: their companies, a check of access, consent and subscriptions.

use async_trait::async_trait;
use erpsync_core::administration::{Administration, Subscribing, Subscription};
use erpsync_core::config::{Config, ConnectionKind, Route, Writes};
use erpsync_core::connector::RemoteError;

use crate::exact::SyncSource;
use crate::odata::ODataSource;
use crate::system::{NO_PARTITION, Partition};
use crate::{HttpConnectors, business_central, connection, exact, refused, sap};

impl HttpConnectors {
    pub(crate) async fn companies(&self, config: &Config, name: &str) -> Result<Vec<String>, RemoteError> {
        let (definition, system) = (connection(config, name)?, self.system(config, name).await?);
        let outside = system.partition(NO_PARTITION)?;
        match definition.kind {
            ConnectionKind::BusinessCentral => business_central::companies(&outside.odata).await,
            ConnectionKind::ExactOnline => {
                let known = Vec::from_iter(definition.partitions.iter().filter(|it| definition.is_listed(it)));
                exact::divisions(&outside.odata, &known, |code| Ok(system.partition(code)?.odata.clone())).await
            }
            _ => Err(refused(format!("connection `{name}` has no list of partitions"))),
        }
    }

    /// Logs in, and reads one row of each entity that a route reads or writes.
    pub(crate) async fn check_erp(&self, config: &Config, name: &str, partition: &str) -> Result<(), RemoteError> {
        let (kind, opened) = (connection(config, name)?.kind, self.open(config, name, partition).await?);
        match (&opened.session, kind) {
            (Some(session), _) => session.verify(&opened.client).await?,
            (None, ConnectionKind::ExactOnline) => {
                opened.moves.latest(&opened.odata, partition).await?;
                exact::check_divisions(&opened.odata, &connection(config, name)?.partitions).await?;
            }
            (None, _) => business_central::check_company(&opened.odata, partition).await?,
        }
        for (route_name, route) in &config.routes {
            let named = |error: RemoteError| RemoteError { message: format!("route `{route_name}`: {error}"), ..error };
            check_route(config, route, name, partition, &opened).await.map_err(named)?;
        }
        Ok(())
    }
}

async fn check_route(
    config: &Config,
    route: &Route,
    name: &str,
    partition: &str,
    opened: &Partition,
) -> Result<(), RemoteError> {
    let (definition, source, service) = (connection(config, name)?, &route.source, &opened.odata);
    let mut empty = Vec::new();
    if source.connection == name && !route.is_handed_in() {
        let shows_a_row = if source.has_change_feed {
            SyncSource::new(service.clone(), opened.moves.clone(), source, partition)?.shows_a_row().await?
        } else {
            ODataSource::new(service.clone(), source, partition, definition.zone())?.shows_a_row().await?
        };
        empty.extend(source.entity.as_ref().filter(|_| !shows_a_row));
    }
    if let Some(Writes::Entity { entity, .. }) =
        route.target.as_ref().filter(|it| it.connection == name).map(|it| &it.writes)
        && !service.shows_a_row(entity).await?
    {
        empty.push(entity);
    }
    for entity in empty.into_iter().filter(|_| definition.kind == ConnectionKind::ExactOnline) {
        exact::check_rights(service, entity).await?;
    }
    Ok(())
}

#[async_trait]
impl Administration for HttpConnectors {
    async fn consent_url(
        &self,
        config: &Config,
        name: &str,
        redirect_uri: &str,
        state: &str,
    ) -> Result<String, RemoteError> {
        Ok(self.system(config, name).await?.chain()?.app.consent_url(redirect_uri, state).into())
    }

    async fn take_consent(
        &self,
        config: &Config,
        name: &str,
        redirect_uri: &str,
        code: &str,
    ) -> Result<(), RemoteError> {
        self.system(config, name).await?.chain()?.start(redirect_uri, code).await
    }

    async fn lacking_consent(&self, config: &Config, name: &str) -> Result<Option<String>, RemoteError> {
        self.system(config, name).await?.chain()?.lacking_consent().await
    }

    async fn keep_consent_alive(&self, config: &Config, name: &str) -> Result<(), RemoteError> {
        self.system(config, name).await?.chain()?.keep_alive().await
    }

    async fn subscribe(&self, config: &Config, wanted: Subscribing<'_>) -> Result<Vec<Subscription>, RemoteError> {
        let service = &self.open(config, wanted.connection, wanted.partition).await?.odata;
        service.client.scrubber.learn_token(wanted.secret);
        match connection(config, wanted.connection)?.kind {
            ConnectionKind::SapB1 => sap::subscribe(service, wanted).await,
            ConnectionKind::ExactOnline => exact::subscribe(service, wanted).await,
            ConnectionKind::BusinessCentral => business_central::subscribe(service, wanted).await,
            _ => {
                Err(refused(format!("erpsync cannot subscribe with the system of connection `{}`", wanted.connection)))
            }
        }
    }
}
