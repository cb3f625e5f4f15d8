//! A queue that keeps the contract of [`Queue`], and no more than that.

use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::Digest;
use erpsync_core::connector::{Fault as Remote, Queue, QueueItem, RemoteError};

use super::source::ErpSource;
use super::{CoveragePoint, Fault};
use crate::plan::Feed;
use crate::promises::ingested;
use crate::world::Item;

const HIDDEN_FOR: Duration = Duration::from_secs(30);

fn receipt(item: &Item) -> String {
    format!("{}/{}", item.id, item.times_given)
}

impl ErpSource {
    fn hides(&self) -> bool {
        self.route().feed == Feed::HidingQueue
    }

    fn give(&self, most: usize) -> Vec<QueueItem> {
        let (world, size) = (self.world(), self.route().page_size);
        let count = if size > most && world.injects(Fault::MoreItemsThanAsked) { size } else { size.min(most) };
        let mut outbox = world.outbox(self.place);
        let visible = outbox.items.iter_mut().filter(|item| item.hidden_until <= Some(world.now()));
        let give = |item: &mut Item| {
            if item.times_given > 0 {
                world.cover(CoveragePoint::ItemCameAgain);
            }
            item.times_given += 1;
            item.hidden_until = self.hides().then(|| world.now() + HIDDEN_FOR);
            self.process.log(format_args!("queue {} gives {item:?}", self.place));
            let identity = Digest::of(&item.id.to_le_bytes());
            QueueItem { content: item.content.clone(), identity, receipt: Some(receipt(item)) }
        };
        visible.take(count).map(give).collect()
    }

    fn remove(&self, items: &[QueueItem]) -> Result<(), RemoteError> {
        let (world, unanswered) = (self.world(), Err(RemoteError::new(Remote::Unclear, "no answer came")));
        for given in items.iter().map(|item| item.receipt.as_deref().expect("each item has a receipt")) {
            if world.injects(Fault::AckLost) {
                return unanswered;
            }
            self.process.log(format_args!("queue {} is acknowledged {given}", self.place));
            let is_meant = |item: &Item| {
                if self.hides() { given == receipt(item) } else { given.starts_with(&format!("{}/", item.id)) }
            };
            world.outbox(self.place).items.retain(|item| !is_meant(item));
        }
        if world.injects(Fault::AckReplyLost) { unanswered } else { Ok(()) }
    }
}

#[async_trait]
impl Queue for ErpSource {
    async fn next(&self, most: usize) -> Result<Vec<QueueItem>, RemoteError> {
        self.request(|| Ok(self.give(most))).await
    }

    async fn acknowledge(&self, items: &[QueueItem]) -> Result<(), RemoteError> {
        for item in items {
            ingested::check_durable(self.world(), self.place, &item.content).await;
        }
        self.request(|| self.remove(items)).await
    }
}
