//! Source items, and the stock item that mirrors the default source.

use serde_json::{Value, json};

use super::products::Product;
use super::{Call, Database, Error, Outcome, blank, list, merge, search_records, text};

fn key(item: &Value) -> (String, String) {
    (text(&item["sku"]).to_lowercase(), text(&item["source_code"]).to_owned())
}

fn rows(call: &Call) -> Outcome<&[Value]> {
    Some(list(&call.arguments["sourceItems"]))
        .filter(|rows| !rows.is_empty())
        .ok_or_else(|| Error::invalid("Input data is empty"))
}

fn fault(item: &Value) -> Option<Error> {
    let sku = text(&item["sku"]);
    let (message, field) = match ["sku", "source_code", "quantity"].into_iter().find(|&field| blank(&item[field])) {
        Some(field) => ("\"%field\" can not be empty.", field),
        None if sku != sku.trim() => ("\"%field\" can not contain leading or trailing spaces.", "sku"),
        None if !matches!(item["status"].as_u64(), Some(0 | 1)) => ("\"%field\" should a known status.", "status"),
        None => return None,
    };
    Some(Error::invalid(message).with(json!({"field": field})))
}

impl Database {
    pub(super) fn save_source_items(&mut self, call: &Call) -> Outcome {
        let items = rows(call)?;
        let faults: Vec<_> = items.iter().filter_map(fault).collect();
        if !faults.is_empty() {
            return Err(Error::several("Validation Failed", faults));
        }
        if items.iter().any(|item| !self.sources.iter().any(|source| item["source_code"] == *source)) {
            return Err(Error::invalid("Could not save Source Item"));
        }
        for item in items {
            let key = key(item);
            match self.product_ids.get(&key.0).and_then(|id| self.products.get_mut(id)) {
                None => self.violations.push(format!("The source item of {} belongs to no product", item["sku"])),
                Some(product) if key.1 == "default" && product.global("type_id") != "configurable" => {
                    merge(&mut product.stock, &json!({"qty": item["quantity"], "is_in_stock": item["status"] == 1}));
                }
                Some(_) => {}
            }
            self.source_items.insert(key, item.clone());
        }
        Ok(json!([]))
    }

    pub(super) fn delete_source_items(&mut self, call: &Call) -> Outcome {
        for key in rows(call)?.iter().map(key) {
            let product = self.product_ids.get(&key.0).and_then(|id| self.products.get_mut(id));
            if let Some(product) = product.filter(|_| key.1 == "default") {
                merge(&mut product.stock, &json!({"qty": 0, "is_in_stock": false}));
            }
            self.source_items.remove(&key);
        }
        Ok(json!([]))
    }

    pub(super) fn search_source_items(&mut self, call: &Call) -> Outcome {
        search_records(call, self.source_items.values(), "sku source_code quantity status")
    }

    /// A parent looks at its children's stock only when it is created.
    pub(super) fn write_stock(&mut self, product: &mut Product, given: &Value, is_new: bool) {
        let is_parent = product.global("type_id") == "configurable";
        if is_parent && is_new {
            let in_stock = self.children_of(product).any(|child| child.stock["is_in_stock"] == true);
            product.stock["is_in_stock"] = in_stock.into();
        }
        merge(&mut product.stock, given);
        if !is_parent && !given.is_null() {
            let item = json!({"sku": product.global("sku"), "source_code": "default",
                "quantity": product.stock.get("qty").unwrap_or(&json!(0)),
                "status": u8::from(product.stock["is_in_stock"] == true)});
            self.source_items.insert(key(&item), item);
        }
    }
}
