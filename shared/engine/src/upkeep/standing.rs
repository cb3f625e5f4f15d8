//! What is known of one partition's subscriptions, and the claim that lets one process at a time change them.

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::administration::SubscriptionState;
use erpsync_core::store::{Expect, ItemKey, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::jobs::Writer;

/// A person's call may have to sit it out.
const CLAIM_LASTS: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(100);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Standing {
    /// The topics that have been subscribed at some time.
    pub subscribed: BTreeSet<String>,
    /// Those that a look has not left in order. If one is in order later, it may have been made unseen.
    doubted: BTreeSet<String>,
    claimed_until: Option<Timestamp>,
}

impl Standing {
    /// Waits until nobody else is subscribing the partition, since both would create what is missing.
    pub(super) async fn claim(writer: Writer<'_>, key: &ItemKey, topics: &[&str]) -> Result<Self> {
        let engine = writer.engine();
        loop {
            let stored = engine.db.get::<Self>(key).await?;
            let expect = Expect::unchanged(stored.as_ref());
            let mut standing = stored.map(|stored| stored.record).unwrap_or_default();
            if standing.claimed_until > Some(engine.now()) {
                tokio::time::sleep(POLL).await;
                continue;
            }
            let was_broken_off = standing.claimed_until.replace(engine.now() + CLAIM_LASTS).is_some();
            if was_broken_off {
                standing.doubted.extend(topics.iter().map(|topic| topic.to_string()));
            }
            match writer.commit(vec![Write::put(key.clone(), &standing, expect)]).await {
                Err(error) if error.is_conflict() => continue,
                other => return other.map(|()| standing),
            }
        }
    }

    pub(super) async fn release(self, writer: Writer<'_>, key: ItemKey) -> Result<()> {
        writer.commit(vec![Write::put(key, &Self { claimed_until: None, ..self }, Expect::Anything)]).await
    }

    /// Takes in how a look has left a topic. Gives whether a time without events may just have begun or ended.
    pub(super) fn note(&mut self, topic: &str, state: SubscriptionState) -> bool {
        if state == SubscriptionState::Failed {
            return self.doubted.insert(topic.to_owned());
        }
        self.subscribed.insert(topic.to_owned());
        self.doubted.remove(topic) || state.ends_a_silence()
    }
}
