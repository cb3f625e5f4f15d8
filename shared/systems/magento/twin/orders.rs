//! Sales orders.

use bigdecimal::BigDecimal;
use serde_json::{Value, json};

use super::{
    Call, DEFAULT_VIEW, Database, Error, Outcome, decimal, id, list, merge, number, pick, search_records, text,
};

const COLUMNS: &str = "entity_id increment_id state status store_id customer_id customer_email customer_is_guest \
                       created_at updated_at grand_total base_grand_total order_currency_code ext_order_id";

/// Sets an amount to four decimals, in the order's currency and as `base_*`.
fn set_amount(record: &mut Value, name: &str, amount: &BigDecimal) {
    for name in [name.to_owned(), format!("base_{name}")] {
        record[name] = number(&amount.round(4).with_scale(4));
    }
}

impl Database {
    pub(super) fn place_order(&mut self, given: &Value, now: &str) -> u64 {
        let (key, store) = (self.next_id("order"), id(&given["store_id"]).unwrap_or(DEFAULT_VIEW));
        let customer = id(&given["customer_id"]).map(|id| self.customers.get(&id).expect("the customer exists"));
        let guest = json!({"email": "guest@example.com", "firstname": "Gail", "lastname": "Guest"});
        let buyer = pick(customer.unwrap_or(&guest), &["email", "firstname", "lastname"]);
        let mut order = json!({
            "entity_id": key, "increment_id": format!("{:09}", self.next_id(&format!("order in store {store}"))),
            "store_id": store, "state": "new", "status": "pending", "created_at": now, "updated_at": now,
            "customer_is_guest": u8::from(given["customer_id"].is_null()), "customer_email": buyer["email"],
            "customer_firstname": buyer["firstname"], "customer_lastname": buyer["lastname"],
            "order_currency_code": "EUR", "base_currency_code": "EUR", "payment": {"method": "checkmo"},
            "status_histories": [],
        });
        merge(&mut order, given);
        let lines: Vec<_> = list(&given["items"]).iter().flat_map(|line| self.order_lines(key, line)).collect();
        let subtotal: BigDecimal = lines.iter().filter_map(|line| decimal(&line["row_total"])).sum();
        let [shipping, tax, discount] = ["shipping_amount", "tax_amount", "discount_amount"].map(|name| {
            let amount = decimal(&given[name]).unwrap_or_default();
            set_amount(&mut order, name, &amount);
            amount
        });
        set_amount(&mut order, "subtotal", &subtotal);
        set_amount(&mut order, "grand_total", &(subtotal + shipping + tax + discount));
        let [billing, shipping] = ["billing", "shipping"].map(|kind| {
            let mut address = json!({"address_type": kind, "parent_id": key, "street": ["Canal Street 1"],
                "city": "Utrecht", "postcode": "3511 AA", "country_id": "NL", "telephone": "030 1234567"});
            merge(&mut address, &buyer);
            merge(&mut address, &given[format!("{kind}_address")]);
            address
        });
        let assignment = json!({"shipping": {"address": shipping, "method": "flatrate_flatrate"}, "items": lines});
        merge(&mut order, &json!({"items": lines, "billing_address": billing, "shipping_address": null}));
        order["extension_attributes"]["shipping_assignments"] = json!([assignment]);
        self.orders.insert(key, order);
        key
    }

    fn order_lines(&mut self, order: u64, given: &Value) -> Vec<Value> {
        let product = self.product(&given["sku"]).ok().map(|product| product.values.view(0)).unwrap_or_default();
        let price =
            decimal(given.get("price").unwrap_or(&product["price"])).expect("the line or its product has a price");
        let mut line = json!({"item_id": self.next_id("order line"), "order_id": order, "product_type": "simple",
            "name": product.get("name").unwrap_or(&given["sku"]), "product_id": product["id"], "qty_ordered": 1});
        merge(&mut line, given);
        let quantity = decimal(&line["qty_ordered"]).expect("the quantity is a number");
        set_amount(&mut line, "price", &price);
        set_amount(&mut line, "row_total", &(price * quantity));
        if text(&line["product_type"]) != "configurable" {
            return vec![line];
        }
        let mut child = line.clone();
        merge(
            &mut child,
            &json!({"item_id": self.next_id("order line"), "product_type": "simple",
            "parent_item_id": line["item_id"], "parent_item": line}),
        );
        set_amount(&mut child, "row_total", &BigDecimal::default());
        vec![line, child]
    }

    fn order(&mut self, call: &Call) -> Outcome<&mut Value> {
        let missing = "The entity that was requested doesn't exist. Verify the entity and try again.";
        id(&call.arguments["id"]).and_then(|id| self.orders.get_mut(&id)).ok_or_else(|| Error::new(404, missing))
    }

    pub(super) fn get_order(&mut self, call: &Call) -> Outcome {
        Ok(self.order(call)?.clone())
    }

    pub(super) fn search_orders(&mut self, call: &Call) -> Outcome {
        search_records(call, self.orders.values(), COLUMNS)
    }

    pub(super) fn order_comments(&mut self, call: &Call) -> Outcome {
        let comments = list(&self.order(call)?["status_histories"]);
        Ok(json!({"items": comments, "search_criteria": {"filter_groups": []}, "total_count": comments.len()}))
    }

    /// A comment is a child row, so only a new status moves `updated_at`.
    pub(super) fn add_order_comment(&mut self, call: &Call) -> Outcome {
        let mut comment = call.arguments["statusHistory"].clone();
        comment["entity_id"] = self.next_id("comment").into();
        let order = self.order(call)?;
        merge(&mut comment, &json!({"parent_id": order["entity_id"], "created_at": call.now}));
        if comment.get("status").is_some_and(|status| *status != order["status"]) {
            merge(order, &json!({"status": comment["status"], "updated_at": call.now}));
        }
        order["status_histories"] = [&[comment], list(&order["status_histories"])].concat().into();
        Ok(true.into())
    }
}
