//! Subscribes partitions to the events that their routes collect, and makes up for a subscription that had lapsed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use erpsync_core::administration::{Subscription, SubscriptionRequest, SubscriptionState};
use erpsync_core::config::WebhookSecret;
use futures::future::try_join_all;

use crate::base::{
    Batch, Config, Connection, Deserialize, DueBatch, Error, Expect, ItemKey, JobId, JsonSchema, Request, Result,
    Serialize, Timestamp, Write,
};
use crate::error::was_applied;
use crate::records::{LoopState, PartitionRef};
use crate::runtime::{Runtime, Writer};

pub(crate) const PARTITIONS_AT_ONCE: usize = 8;
/// An operator's call may have to wait this long for another's claim.
const CLAIM_LASTS: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(100);

/// The partitions that a person has subscribed, and that upkeep therefore keeps subscribed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SubscriptionScope {
    /// All partitions, including those that the system lists later.
    all: bool,
    some: BTreeSet<String>,
}

fn item_key(connection: &str, name: &str) -> ItemKey {
    ItemKey::new(format!("subscribed#{connection}"), name)
}

/// Subscriptions that expire by themselves leave nothing behind, so they are made without `webhooks subscribe`.
pub(super) fn subscribes_unasked(runtime: &Runtime, connection: &Connection) -> bool {
    runtime.systems.capabilities(connection).subscriptions.is_some_and(|subscriptions| subscriptions.expire)
}

impl SubscriptionScope {
    pub(crate) async fn read(runtime: &Runtime, connection: &str) -> Result<(Self, Expect)> {
        let stored = runtime.db.get::<Self>(&item_key(connection, "scope")).await?;
        let expect = Expect::unchanged(stored.as_ref());
        Ok((stored.map(|stored| stored.record).unwrap_or_default(), expect))
    }

    pub(crate) async fn widen(runtime: &Runtime, connection: &str, only: Option<&str>) -> Result<()> {
        retry_on_conflict!(async {
            let (mut scope, expect) = Self::read(runtime, connection).await?;
            scope.all |= only.is_none();
            scope.some.extend(only.map(str::to_owned));
            runtime.db.commit(&[Write::put(item_key(connection, "scope"), &scope, expect)]).await?;
            Ok(())
        })
    }

    /// The partitions to keep subscribed, sorted.
    pub(crate) fn partitions<'a>(&self, runtime: &Runtime, connection: &'a Connection) -> Vec<&'a str> {
        let all = self.all || subscribes_unasked(runtime, connection);
        let is_kept = |name: &&String| connection.is_listed(name) && (all || self.some.contains(*name));
        BTreeSet::from_iter(connection.partitions.iter().filter(is_kept).map(String::as_str)).into_iter().collect()
    }
}

pub(crate) struct Subscriber<'a> {
    writer: Writer<'a>,
    config: &'a Config,
    connection: &'a str,
    /// The topics, each with the routes that collect it.
    topics: BTreeMap<&'a str, BTreeSet<&'a str>>,
    url: String,
    secret: String,
}

impl<'a> Subscriber<'a> {
    /// Fails with [`Error::Invalid`] if a setting or a secret is missing.
    pub(crate) async fn new(writer: Writer<'a>, config: &'a Config, connection: &'a str) -> Result<Self> {
        let (runtime, definition) = (writer.runtime(), &config.connections[connection]);
        let invalid = |cause: &str| Error::Invalid(format!("connection `{connection}` {cause}"));
        if runtime.systems.capabilities(definition).subscriptions.is_none() {
            return Err(invalid(
                "is of a type that erpsync cannot subscribe with; give its system the URL that `webhooks list` shows",
            ));
        }
        let secret = match &definition.webhook.as_ref().ok_or_else(|| invalid("has no `webhook`"))?.secret {
            WebhookSecret::Written(text) => text.clone(),
            WebhookSecret::Named(name) => runtime.secrets.get(name).await?.ok_or_else(|| {
                invalid(&format!("needs the secret `{name}`, which is not set: run `erpsync secret set {name}`"))
            })?,
        };
        let url = runtime.webhook_url(config, connection);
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
        let is_manual = matches!(self.writer, Writer::Operator(_));
        let wanted = SubscriptionRequest { connection, partition, topics: &topics, url, secret, is_manual };
        let connectors = &self.writer.runtime().connectors;
        let key = item_key(connection, &format!("standing#{partition}"));
        let mut record = SubscriptionRecord::claim(self.writer, &key, &topics).await?;
        // A request that certainly had no effect says nothing about the subscriptions.
        let (subscriptions, has_looked) = match connectors.subscribe(self.config, wanted).await {
            Ok(subscriptions) => (subscriptions, true),
            Err(error) => {
                let failed = |topic: &&str| Subscription::new(topic, Err(error.message.clone()));
                (topics.iter().map(failed).collect(), error.may_have_applied)
            }
        };
        if has_looked {
            self.make_up_for_lapses(partition, &subscriptions, &mut record).await?;
        }
        record.claimed_until = None;
        self.writer.commit(vec![Write::overwrite(key, &record)]).await?;
        let view = |Subscription { topic, state, error }| {
            let (connection, partition) = (connection.to_string(), partition.to_owned());
            SubscriptionView { connection, partition, topic, state, error }
        };
        Ok(subscriptions.into_iter().map(view).collect())
    }

    /// A time without events is a lapse if the subscription was there before, or if a loop has counted on it.
    async fn make_up_for_lapses(
        &self,
        partition: &str,
        subscriptions: &[Subscription],
        record: &mut SubscriptionRecord,
    ) -> Result<()> {
        let (runtime, mut lapsed) = (self.writer.runtime(), BTreeSet::new());
        for Subscription { topic, state, .. } in subscriptions {
            let was_there = record.subscribed.contains(topic);
            if !record.note(topic, *state) {
                continue;
            }
            for &route in &self.topics[topic.as_str()] {
                let is_live = runtime.loops(&[PartitionRef { route, partition }]).await?[0].state == LoopState::Live;
                lapsed.extend((is_live || was_there).then_some(route));
            }
        }
        for route in &lapsed {
            tracing::warn!(connection = self.connection, route, partition, "a subscription had lapsed");
            let batch = Batch::Lapsed { route: route.to_string(), partition: partition.to_owned() };
            let write = DueBatch { due_at: runtime.now(), batch }.write(&runtime.db, self.connection);
            self.writer.commit(vec![write]).await?;
        }
        if !lapsed.is_empty() {
            runtime.submit(&JobId::Events(self.connection.to_owned()), Request::Wake).await?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Subscription")]
pub struct SubscriptionView {
    pub connection: String,
    pub partition: String,
    pub topic: String,
    pub state: SubscriptionState,
    pub error: Option<String>,
}

impl SubscriptionView {
    pub(crate) fn failure(&self) -> Option<String> {
        let Self { partition, topic, error, .. } = self;
        Some(format!("partition `{partition}` is not subscribed to `{topic}`: {}", error.as_ref()?))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SubscriptionRecord {
    /// The topics that have been subscribed at some time.
    pub subscribed: BTreeSet<String>,
    /// The topics whose last check failed or was interrupted. If one is fine later, it may still have had a lapse.
    doubted: BTreeSet<String>,
    claimed_until: Option<Timestamp>,
}

impl SubscriptionRecord {
    /// Claims the partition's subscriptions. It waits for another process, since both would create what is missing.
    pub(super) async fn claim(writer: Writer<'_>, key: &ItemKey, topics: &[&str]) -> Result<Self> {
        let runtime = writer.runtime();
        loop {
            let stored = runtime.db.get::<Self>(key).await?;
            let expect = Expect::unchanged(stored.as_ref());
            let mut record = stored.map(|stored| stored.record).unwrap_or_default();
            if record.claimed_until > Some(runtime.now()) {
                tokio::time::sleep(POLL).await;
                continue;
            }
            let was_broken_off = record.claimed_until.replace(runtime.now() + CLAIM_LASTS).is_some();
            if was_broken_off {
                record.doubted.extend(topics.iter().map(|topic| topic.to_string()));
            }
            if was_applied(writer.commit(vec![Write::put(key.clone(), &record, expect)]).await)? {
                return Ok(record);
            }
        }
    }

    /// Notes a topic's state after a check. Returns whether a time without events may just have begun or ended.
    pub(super) fn note(&mut self, topic: &str, state: SubscriptionState) -> bool {
        if state == SubscriptionState::Failed {
            return self.doubted.insert(topic.to_owned());
        }
        self.subscribed.insert(topic.to_owned());
        self.doubted.remove(topic) || state.starts_events()
    }
}
