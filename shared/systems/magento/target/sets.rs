//! Attribute sets, and the attributes assigned to them.

use erpsync_http::{Call, Fault, Key, Outgoing, Result, refused, urls};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::MagentoTarget;
use super::draft::{Draft, values};
use super::writer::{Write, Written};
use crate::magento::lists::List;
use crate::magento::search::Search;
use crate::magento::{ALL, Entity, errors, folded, is_blank, list, whole};

const GROUPS: &str = "products/attribute-sets/groups/list";
const USUAL_GROUP: &str = "Product Details";

impl MagentoTarget {
    pub(super) async fn save_set(&self, record: Outgoing<'_>) -> Result<Written> {
        let mut draft = Draft::of(record.payload, |_| false)?;
        let [skeleton, attributes, group, _] =
            ["based_on", "attributes", "group", "attribute_set_id"].map(|name| draft.take(name));
        let write = if let Some(id) = record.id {
            let stored = self.stored(id).await?;
            for field in ["attribute_set_id", "attribute_set_name", "sort_order", "entity_type_id"] {
                draft.supply(field, stored[field].clone());
            }
            let body = json!({"attributeSet": draft.record()});
            Write::new(Method::PUT, ALL, "products/attribute-sets/:attributeSetId", body).on(id)
        } else {
            if draft.fields.get("attribute_set_name").is_none_or(is_blank) {
                return Err(errors::lacks("attribute_set_name"));
            }
            let skeleton = match skeleton {
                Some(given) => self.shop.set_id(&given, given.is_number()).await?,
                None => self.shop.default_set().await?,
            };
            let body = json!({"attributeSet": draft.record(), "skeletonId": skeleton});
            Write::new(Method::POST, ALL, "products/attribute-sets", body)
        };
        let written = self.writer.send(record.key, write).await?;
        if let Some(codes) = attributes {
            let (set, group) = (self.id_in(&written.reply, &written.response)?, group.unwrap_or(USUAL_GROUP.into()));
            self.assign(record.key, &set, &group, values(&codes)).await.map_err(errors::after_a_write)?;
        }
        Ok(written)
    }

    /// Magento would delete them with their set.
    pub(super) async fn require_no_products(&self, set: &Value) -> Result<()> {
        let members = Search::of(Entity::Products).showing("sku").and("attribute_set_id", "eq", set);
        match members.page(&self.shop, 1, 1).await?.total {
            0 => Ok(()),
            count => Err(refused(format!(
                "not deleted, since the shop would delete the products in the attribute set {set} too ({count}); \
                 give them another set, or use `on_delete: keep`"
            ))),
        }
    }

    /// Only adds: taking an attribute out of a set deletes its values in all the set's products.
    async fn assign(&self, key: &Key, set: &Value, group: &Value, mut codes: Vec<Value>) -> Result<()> {
        let members = List::Attributes { set: whole(set).ok_or_else(|| refused(format!("{set} is no set's id")))? };
        let members = self.shop.list(&members, Some(Instant::now())).await?;
        codes.retain(|code| members.iter().all(|member| member["attribute_code"] != *code));
        if codes.is_empty() {
            return Ok(());
        }
        let group = self.group(key, set, group).await?;
        for (index, code) in codes.into_iter().enumerate() {
            let order = members.len() + index;
            let body =
                json!({"attributeSetId": set, "attributeGroupId": group, "attributeCode": code, "sortOrder": order});
            self.writer.send(key, Write::new(Method::POST, ALL, "products/attribute-sets/attributes", body)).await?;
        }
        Ok(())
    }

    /// The id of the set's group of this name, which is made if need be.
    async fn group(&self, key: &Key, set: &Value, name: &Value) -> Result<u64> {
        let (mut url, filter) = (self.shop.url(ALL, GROUPS), "searchCriteria[filter_groups][0][filters][0]");
        urls::add_param(&mut url, &format!("{filter}[field]"), "attribute_set_id");
        urls::add_param(&mut url, &format!("{filter}[value]"), &set.to_string());
        urls::add_param(&mut url, "searchCriteria[pageSize]", "300");
        let (_, groups) = self.shop.document(Call::get(url)).await?;
        let known = list(&groups["items"]).iter().find(|group| folded(&group["attribute_group_name"]) == folded(name));
        if let Some(id) = known.and_then(|group| whole(&group["attribute_group_id"])) {
            return Ok(id);
        }
        let body = json!({"group": {"attribute_group_name": name, "attribute_set_id": set}});
        let Written { reply, response } =
            self.writer.send(key, Write::new(Method::POST, ALL, "products/attribute-sets/groups", body)).await?;
        whole(&response["attribute_group_id"])
            .ok_or_else(|| reply.error_with_body(Fault::Malformed, "the group has no id"))
    }
}
