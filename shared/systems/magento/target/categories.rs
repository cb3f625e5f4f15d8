//! Categories. An update ignores `parent_id`, so a new parent takes a move.

use erpsync_http::{Call, Fault, Key, Outgoing, Result, refused, urls};
use reqwest::Method;
use serde_json::{Value, json};

use super::MagentoTarget;
use super::draft::Draft;
use super::writer::{Write, Written};
use crate::magento::search::Search;
use crate::magento::{ALL, Entity, errors, is_blank, whole};

/// The hidden category above the stores' roots.
const TOP: u64 = 1;
const ATTRIBUTES: [&str; 7] =
    ["url_key", "description", "meta_title", "meta_keywords", "meta_description", "is_anchor", "display_mode"];

pub(super) fn is_attribute(name: &str) -> bool {
    ATTRIBUTES.contains(&name)
}

impl MagentoTarget {
    pub(super) async fn save_category(&self, record: Outgoing<'_>) -> Result<Written> {
        let mut draft = Draft::of(record.payload, is_attribute)?;
        let views = self.views(&mut draft, is_attribute).await?;
        let parent = draft.fields.shift_remove("parent_id");
        let Some(id) = record.id else {
            draft.supply("parent_id", self.parent(&parent.unwrap_or_default()).await?);
            draft.supply("is_active", true);
            draft.supply("include_in_menu", true);
            let create = Write::new(Method::POST, &self.store, "categories", json!({"category": draft.record()}));
            let written = self.writer.send(record.key, create).await?;
            let id = self.id_in(&written.reply, &written.response)?;
            self.save_views(record.key, &id, views, true).await.map_err(errors::after_a_write)?;
            return Ok(written);
        };
        let present = whole(&self.stored(id).await?["parent_id"]);
        let wanted = match &parent {
            Some(parent) => Some(self.parent(parent).await?),
            None => present,
        };
        draft.supply("id", id.clone());
        let update = Write::new(Method::PUT, &self.store, "categories/:id", json!({"category": draft.record()}));
        let written = self.writer.send(record.key, update.on(id)).await?;
        if wanted != present {
            self.move_category(record.key, id, wanted).await.map_err(errors::after_a_write)?;
        }
        self.save_views(record.key, id, views, false).await.map_err(errors::after_a_write)?;
        Ok(written)
    }

    async fn move_category(&self, key: &Key, id: &Value, parent: Option<u64>) -> Result<()> {
        let shift = Write::new(Method::PUT, ALL, "categories/:categoryId/move", json!({"parentId": parent}));
        self.writer.send(key, shift.on(id)).await.map(drop)
    }

    /// Magento would delete them with their parent, even those that live on in the source.
    pub(super) async fn move_subcategories_up(&self, key: &Key, id: &Value) -> Result<()> {
        let below = Search::of(Entity::Categories).showing("id").and("parent_id", "eq", id).records(&self.shop).await?;
        if below.is_empty() {
            return Ok(());
        }
        let parent = whole(&self.stored(id).await?["parent_id"]).filter(|parent| *parent > TOP);
        if parent.is_none() {
            return Err(refused(format!("not deleted, since the root category {id} has subcategories")));
        }
        for category in &below {
            self.move_category(key, &category["id"], parent).await?;
        }
        Ok(())
    }

    /// No parent means the root of the store's tree. The scope `all` has none, so there the default view's counts.
    pub(super) async fn parent(&self, given: &Value) -> Result<u64> {
        if !is_blank(given) && whole(given) != Some(0) {
            return whole(given).ok_or_else(|| refused(format!("`parent_id` must be a category's id, and is {given}")));
        }
        let route = "categories?depth=0&fields=id";
        let url = match self.store.as_str() {
            ALL => urls::below(&self.shop.client.base, &format!("rest/V1/{route}")),
            store => self.shop.url(store, route),
        };
        let root = self.root.get_or_try_init(|| async {
            let (reply, tree) = self.shop.document(Call::get(url)).await?;
            whole(&tree["id"]).ok_or_else(|| reply.error_with_body(Fault::Malformed, "the tree has no root"))
        });
        root.await.copied()
    }
}
