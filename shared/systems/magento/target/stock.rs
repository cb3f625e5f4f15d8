//! Source items: the quantity of one SKU at one source.

use bigdecimal::{BigDecimal, Signed};
use erpsync_http::{Key, Outgoing, Result, json, refused};
use serde_json::{Value, json};

use super::draft::Draft;
use super::writer::Written;
use super::{MagentoTarget, gone, products};
use crate::magento::search::Search;
use crate::magento::{Entity, errors, is_blank};

const WITHOUT_STOCK: [&str; 3] = ["configurable", "bundle", "grouped"];

pub(super) fn id(payload: &Value) -> Result<Value> {
    let source = Some(&payload["source_code"]).filter(|code| !is_blank(code)).map_or("default".into(), json::plain);
    let key = Key::from_parts(&[], &[products::sku(&payload["sku"])?, source]).map_err(refused)?;
    Ok(key.as_str().into())
}

pub(super) fn parts(id: &Value) -> Result<[String; 2]> {
    Key::new(json::plain(id)).parts(2).try_into().map_err(|_| refused(format!("{id} is not written as `SKU|source`")))
}

impl MagentoTarget {
    pub(super) async fn save_stock(&self, record: Outgoing<'_>, id: &Value, may_create: bool) -> Result<Written> {
        let ([sku, source], only_sets) = (parts(id)?, self.only_sets(record.payload));
        let mut draft = Draft::of(record.payload, |_| false)?;
        // Magento takes stock for any SKU, and keeps a row that nothing shows.
        match self.products.join(record.key, sku.clone()).await? {
            None if only_sets || !may_create => return Err(gone(id)),
            None => return Err(refused(format!("the shop has no product `{sku}`, so its stock is not sent"))),
            Some(product) if WITHOUT_STOCK.iter().any(|kind| product["type_id"] == *kind) => {
                return Err(refused(format!("`{sku}` is of type {}, which holds no stock", product["type_id"])));
            }
            Some(_) => {}
        }
        draft.fields.extend([("sku".to_owned(), json!(sku)), ("source_code".to_owned(), json!(source))]);
        if only_sets && !draft.fields.contains_key("quantity") {
            let search = Search::of(Entity::Stock).and("source_code", "eq", &source.into());
            let present = search.one(&self.shop, "sku", &sku.into()).await?.ok_or_else(|| gone(id))?;
            draft.supply("quantity", present["quantity"].clone());
        }
        let quantity =
            draft.fields.get("quantity").filter(|it| !is_blank(it)).ok_or_else(|| errors::lacks("quantity"))?;
        let amount = json::plain(quantity).parse::<BigDecimal>();
        let amount = amount.map_err(|_| refused(format!("`quantity` must be a number, and is {quantity}")))?;
        let status = match draft.take("status").unwrap_or(amount.is_positive().into()) {
            Value::Bool(is_in_stock) => u8::from(is_in_stock).into(),
            status => status,
        };
        draft.fields.insert("status".into(), status);
        self.writer.send_stock(record.key, "inventory/source-items", draft.record()).await
    }

    pub(super) async fn delete_stock(&self, key: &Key, id: &Value) -> Result<()> {
        let [sku, source] = parts(id)?;
        let row = json!({"sku": sku, "source_code": source});
        self.writer.send_stock(key, "inventory/source-items-delete", row).await.map(drop)
    }
}
