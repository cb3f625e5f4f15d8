//! A configurable product's options and children. They go in its own save, which replaces both lists.

use std::collections::BTreeSet;

use erpsync_http::{RefusalReason, Result, json, refused};
use serde_json::{Value, json};

use super::draft::{Draft, object, values};
use super::{MagentoTarget, products};
use crate::magento::{errors, is_blank, value_of, whole};

pub(super) const OPTIONS: &str = "configurable_product_options";
pub(super) const LINKS: &str = "configurable_product_links";

impl MagentoTarget {
    pub(super) async fn configure(&self, draft: &mut Draft, stored: &Value, set: u64) -> Result<()> {
        let codes = values(&draft.take("configurable_attributes").unwrap_or_default());
        let skus = draft.fields.shift_remove("children").map(|children| values(&children));
        if skus.as_ref().is_some_and(|skus| !skus.is_empty()) {
            draft.supply("type_id", "configurable");
        }
        let kind = draft.fields.get("type_id").filter(|kind| !is_blank(kind)).unwrap_or(&stored["type_id"]);
        if *kind != "configurable" {
            return match skus {
                Some(skus) if !skus.is_empty() => Err(refused(format!("a product of type {kind} has no `children`"))),
                _ => Ok(()),
            };
        }
        if let Some(skus) = skus {
            let children = self.children(&skus).await?;
            let mut options = Vec::new();
            if !children.is_empty() {
                for code in &codes {
                    options.push(self.option_of(&json::plain(code), set, options.len(), &children).await?);
                }
            }
            if !options.is_empty() || children.is_empty() {
                *draft.extension(OPTIONS) = options.into();
            } else if draft.extension(OPTIONS).is_null() {
                return Err(errors::lacks("configurable_attributes"));
            }
            let ids: BTreeSet<_> = children.iter().filter_map(|child| whole(&child["id"])).collect();
            *draft.extension(LINKS) = ids.into_iter().collect();
        }
        // Magento sells a parent only while this flag and a child are in stock, and may never raise the flag itself.
        if let Some(has_children) = draft.extension(LINKS).as_array().map(|links| !links.is_empty()) {
            let flag = &mut object(draft.extension("stock_item"))["is_in_stock"];
            if flag.is_null() {
                *flag = has_children.into();
            }
        }
        Ok(())
    }

    async fn children(&self, skus: &[Value]) -> Result<Vec<Value>> {
        let skus = skus.iter().map(products::sku).collect::<Result<Vec<_>, _>>()?;
        let found = products::look_up(&self.shop, &skus).await?;
        let lacking = |sku| refused(format!("the shop has no product `{sku}`, which is one of the `children`"));
        found.into_iter().zip(skus).map(|(child, sku)| child.ok_or_else(|| lacking(sku))).collect()
    }

    async fn option_of(&self, code: &str, set: u64, position: usize, children: &[Value]) -> Result<Value> {
        let attribute = self.shop.attribute(set, code).await?;
        if attribute["frontend_input"] != "select" {
            return Err(refused(format!("`{code}` is no dropdown, so it cannot tell `children` apart")));
        }
        let mut used = BTreeSet::new();
        for child in children {
            used.insert(whole(value_of(child, code)).ok_or_else(|| {
                let message = format!("the child {} has no value for `{code}`", child["sku"]);
                errors::refusal(RefusalReason::MissingRequiredValues, message)
            })?);
        }
        Ok(json!({
            "attribute_id": json::plain(&attribute["attribute_id"]),
            "label": attribute["default_frontend_label"].as_str().filter(|label| !label.is_empty()).unwrap_or(code),
            "position": position,
            "values": used.into_iter().map(|id| json!({"value_index": id})).collect::<Value>(),
        }))
    }
}
