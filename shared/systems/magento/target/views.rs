//! What store views show in place of a record's general values.

use erpsync_http::{Key, Result, refused};
use reqwest::Method;
use serde_json::{Value, json};

use super::MagentoTarget;
use super::draft::Draft;
use super::writer::Write;
use crate::magento::config::STORES;
use crate::magento::search::Search;
use crate::magento::{Entity, is_blank, value_of};

pub(super) type Views = Vec<(String, Draft)>;

impl MagentoTarget {
    /// Takes them out of the draft, and checks their codes before anything is written.
    pub(super) async fn views(&self, draft: &mut Draft, is_attribute: fn(&str) -> bool) -> Result<Views> {
        let given = match draft.take(STORES) {
            None => return Ok(Views::new()),
            Some(Value::Object(given)) => given,
            Some(_) => return Err(refused("`stores` must hold fields under each store view's code")),
        };
        let mut views = Views::new();
        for (code, fields) in given {
            self.shop.view(&code).await?;
            views.push((code, Draft::of(&fields, is_attribute)?));
        }
        Ok(views)
    }

    pub(super) async fn save_views(&self, key: &Key, id: &Value, views: Views, is_new: bool) -> Result<()> {
        for (code, mut draft) in views {
            let (general, shown) = if !is_new && draft.fields.values().chain(draft.attributes.values()).any(is_blank) {
                (self.shown_in(&self.store, id).await?, self.shown_in(&code, id).await?)
            } else {
                Default::default()
            };
            // A translation that was withdrawn must not stay, and one that never was needs no override.
            for values in [&mut draft.fields, &mut draft.attributes] {
                values.retain(|name, value| {
                    let was_blank = is_blank(value);
                    if was_blank {
                        value.clone_from(value_of(&general, name));
                    }
                    !was_blank || *value != *value_of(&shown, name)
                });
            }
            if draft.is_empty() {
                continue;
            }
            draft.fields.insert(self.address().into(), id.clone());
            let write = match self.entity {
                Entity::Products => Write::new(Method::POST, &code, "products", json!({"product": draft.record()})),
                _ => Write::new(Method::PUT, &code, "categories/:id", json!({"category": draft.record()})).on(id),
            };
            self.writer.send(key, write).await?;
        }
        Ok(())
    }

    fn address(&self) -> &'static str {
        if self.entity == Entity::Products { "sku" } else { "id" }
    }

    async fn shown_in(&self, store: &str, id: &Value) -> Result<Value> {
        Ok(Search::of(self.entity).in_store(store).one(&self.shop, self.address(), id).await?.unwrap_or_default())
    }
}
