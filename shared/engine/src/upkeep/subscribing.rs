//! Subscribes partitions to the events that their routes collect, and makes up for a subscription that had lapsed.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::administration::{Subscribing, Subscription};
use erpsync_core::config::{Config, Connection, ConnectionKind, WebhookSecret};
use erpsync_core::events::{Batch, DueBatch};
use erpsync_core::job::{JobId, Request};
use erpsync_core::store::{Expect, ItemKey, Write};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::standing::Standing;
use crate::error::{Error, Result};
use crate::jobs::Writer;
use crate::loops::LoopState;
use crate::partition::Place;
use crate::{Engine, SubscriptionView};

pub(crate) const PARTITIONS_AT_ONCE: usize = 8;

/// What a person has subscribed, and upkeep therefore keeps subscribed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scope {
    /// Those that the system lists later, too.
    all: bool,
    some: BTreeSet<String>,
}

fn item_key(connection: &str, name: &str) -> ItemKey {
    ItemKey::new(format!("subscribed#{connection}"), name)
}

/// Business Central's subscriptions end by themselves, so it needs nobody's word to make them.
pub(super) fn subscribes_unasked(connection: &Connection) -> bool {
    connection.kind == ConnectionKind::BusinessCentral
}

impl Scope {
    pub(crate) async fn read(engine: &Engine, connection: &str) -> Result<(Self, Expect)> {
        let stored = engine.db.get::<Self>(&item_key(connection, "scope")).await?;
        let expect = Expect::unchanged(stored.as_ref());
        Ok((stored.map(|stored| stored.record).unwrap_or_default(), expect))
    }

    pub(crate) async fn widen(engine: &Engine, connection: &str, only: Option<&str>) -> Result<()> {
        loop {
            let (mut scope, expect) = Self::read(engine, connection).await?;
            scope.all |= only.is_none();
            scope.some.extend(only.map(str::to_owned));
            match engine
                .db
                .commit(&[Write::put(item_key(connection, "scope"), &scope, expect)])
                .await
                .map_err(Error::from)
            {
                Err(error) if error.is_conflict() => continue,
                other => return other.map(drop),
            }
        }
    }

    /// In order.
    pub(crate) fn partitions<'a>(&self, connection: &'a Connection) -> Vec<&'a str> {
        let all = self.all || subscribes_unasked(connection);
        let is_kept = |name: &&String| connection.is_listed(name) && (all || self.some.contains(*name));
        BTreeSet::from_iter(connection.partitions.iter().filter(is_kept).map(String::as_str)).into_iter().collect()
    }
}

pub(crate) struct Subscriber<'a> {
    writer: Writer<'a>,
    config: &'a Config,
    connection: &'a str,
    /// Each with the routes that collect it.
    topics: BTreeMap<&'a str, BTreeSet<&'a str>>,
    url: String,
    secret: String,
}

impl<'a> Subscriber<'a> {
    /// What is lacking is an [`Error::Invalid`].
    pub(crate) async fn new(writer: Writer<'a>, config: &'a Config, connection: &'a str) -> Result<Self> {
        let (engine, definition) = (writer.engine(), &config.connections[connection]);
        let invalid = |cause: &str| Error::Invalid(format!("connection `{connection}` {cause}"));
        if !definition.kind.is_erp() {
            return Err(invalid(
                "is of a type that erpsync cannot subscribe with; give its system the URL that `webhooks list` shows",
            ));
        }
        let secret = match &definition.webhook.as_ref().ok_or_else(|| invalid("has no `webhook`"))?.secret {
            WebhookSecret::Written(text) => text.clone(),
            WebhookSecret::Named(name) => engine.secrets.get(name).await?.ok_or_else(|| {
                invalid(&format!("needs the secret `{name}`, which is not set: run `erpsync secret set {name}`"))
            })?,
        };
        let url = engine.webhook_url(config, connection);
        let url = url
            .ok_or_else(|| invalid("needs the top-level `public_url`, at which its system reaches `erpsync serve`"))?;
        Ok(Self { writer, config, connection, topics: config.collected_topics(connection), url, secret })
    }

    pub(crate) async fn subscribe(&self, partitions: &[&str]) -> Result<Vec<SubscriptionView>> {
        if self.topics.is_empty() {
            return Ok(Vec::new());
        }
        Ok(try_join_all(partitions.iter().map(|partition| self.subscribe_one(partition))).await?.concat())
    }

    async fn subscribe_one(&self, partition: &str) -> Result<Vec<SubscriptionView>> {
        let Self { connection, url, secret, .. } = self;
        let topics = Vec::from_iter(self.topics.keys().copied());
        let by_person = matches!(self.writer, Writer::Operator(_));
        let wanted = Subscribing { connection, partition, topics: &topics, url, secret, by_person };
        let administration = self.writer.engine().administration()?;
        let key = item_key(connection, &format!("standing#{partition}"));
        let mut standing = Standing::claim(self.writer, &key, &topics).await?;
        // A look that came to nothing says nothing of the subscriptions.
        let (subscriptions, has_looked) = match administration.subscribe(self.config, wanted).await {
            Ok(subscriptions) => (subscriptions, true),
            Err(error) => {
                let failed = |topic: &&str| Subscription::new(topic, Err(error.message.clone()));
                (topics.iter().map(failed).collect(), error.may_have_applied)
            }
        };
        if has_looked {
            self.make_up_for_lapses(partition, &subscriptions, &mut standing).await?;
        }
        standing.release(self.writer, key).await?;
        let view = |Subscription { topic, state, error }| SubscriptionView {
            connection: connection.to_string(),
            partition: partition.to_owned(),
            topic,
            state,
            error,
        };
        Ok(subscriptions.into_iter().map(view).collect())
    }

    /// A time without events is a lapse if the subscription was there before, or if a loop has counted on it.
    async fn make_up_for_lapses(
        &self,
        partition: &str,
        subscriptions: &[Subscription],
        standing: &mut Standing,
    ) -> Result<()> {
        let (engine, mut lapsed) = (self.writer.engine(), BTreeSet::new());
        for Subscription { topic, state, .. } in subscriptions {
            let was_there = standing.subscribed.contains(topic);
            if !standing.note(topic, *state) {
                continue;
            }
            for &route in &self.topics[topic.as_str()] {
                let is_live = engine.loops(&[Place { route, partition }]).await?[0].state == LoopState::Live;
                lapsed.extend((is_live || was_there).then_some(route));
            }
        }
        for route in &lapsed {
            tracing::warn!(connection = self.connection, route, partition, "a subscription had lapsed");
            let batch = Batch::Lapsed { route: route.to_string(), partition: partition.to_owned() };
            self.writer
                .commit(vec![DueBatch { due_at: engine.now(), batch }.write(&engine.db, self.connection)])
                .await?;
        }
        if !lapsed.is_empty() {
            engine.ask(&JobId::Events(self.connection.to_owned()), Request::Wake).await?;
        }
        Ok(())
    }
}
