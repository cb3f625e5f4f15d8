//! Magento's products and orders, with signed requests, and its customers, with a bearer token.

use erpsync_sandbox::Server;
use erpsync_sandbox::magento::{Magento, MagentoIntegration};
use serde_json::{Value, json};

use crate::conformance::*;

suite!(source products_source: SourceAdapter::timestamped(products()));
suite!(source orders_source: SourceAdapter::timestamped(orders()));
suite!(target products_target: TargetAdapter {
    system: products(),
    target: "entity: products, on_delete: delete",
    upserts: true,
    finds: false,
});
suite!(target customers_target: TargetAdapter::creating(customers(), "entity: customers, on_delete: delete"));

const SIGNED: &str = "consumer_key: '${secrets.KEY}', consumer_secret: '${secrets.CONSUMER}', \
                      access_token: '${secrets.ACCESS}', token_secret: '${secrets.TOKEN}'";

#[derive(Clone, Copy)]
enum Entity {
    Products,
    /// They cannot be deleted, so one that is canceled leaves the route's `filter`.
    Orders,
    Customers,
}

struct Shop(Magento, Entity);

impl Twin for Shop {
    fn server(&self) -> &Server {
        &self.0
    }

    fn put(&self, mut record: Value) -> String {
        match self.1 {
            Entity::Products => {
                record["attribute_set_id"] = 4.into();
                record["custom_attributes"] = json!([{"attribute_code": "url_key", "value": fastrand::u64(..)}]);
                text(&self.0.admin("POST", "all/V1/products", json!({"product": record}))["sku"])
            }
            Entity::Orders => self.0.place_order(record).to_string(),
            Entity::Customers => text(&self.0.admin("POST", "all/V1/customers", json!({"customer": record}))["id"]),
        }
    }

    fn edit(&self, key: &str, mut changes: Value) {
        match self.1 {
            Entity::Products => {
                changes["sku"] = key.into();
                self.0.admin("POST", "all/V1/products", json!({"product": changes}));
            }
            Entity::Orders => self.0.change_order(key.parse().unwrap(), changes),
            Entity::Customers => {
                let route = format!("all/V1/customers/{key}");
                let mut customer = self.0.admin("GET", &route, Value::Null);
                customer.as_object_mut().unwrap().extend(changes.as_object().cloned().unwrap());
                self.0.admin("PUT", &route, json!({"customer": customer}));
            }
        }
    }

    fn delete(&self, key: &str) {
        match self.1 {
            Entity::Products => _ = self.0.admin("DELETE", &format!("all/V1/products/{key}"), Value::Null),
            Entity::Orders => self.edit(key, json!({"status": "canceled"})),
            Entity::Customers => _ = self.0.admin("DELETE", &format!("all/V1/customers/{key}"), Value::Null),
        }
    }

    fn records(&self) -> Vec<Value> {
        match self.1 {
            Entity::Products => self.0.products(),
            Entity::Orders => self.0.orders(),
            Entity::Customers => self.0.customers(),
        }
    }

    fn violations(&self) -> Vec<String> {
        self.0.violations()
    }
}

fn shop(entity: Entity, source: &str, fields: Fields, refused: (&'static str, Value, &'static str)) -> System {
    let magento = Magento::start().unwrap();
    magento.configure(|options| options.integration_as_bearer = matches!(entity, Entity::Customers));
    let MagentoIntegration { consumer_key, consumer_secret, access_token, access_token_secret } = magento.integration();
    System {
        kind: "magento",
        url: magento.url().into(),
        connection: SIGNED.into(),
        source: format!("{source}, paging: {{size: {PAGE_SIZE}}}"),
        partition: "default".into(),
        secrets: vec![
            ("KEY", consumer_key),
            ("CONSUMER", consumer_secret),
            ("ACCESS", access_token),
            ("TOKEN", access_token_secret),
        ],
        fields,
        refused,
        complete: |_| {},
        twin: Box::new(Shop(magento, entity)),
    }
}

fn products() -> System {
    let fields = Fields { key: "sku", code: "sku", name: "name", amount: ("price", LONG_AMOUNT) };
    let system = shop(Entity::Products, "entity: products", fields, ("price", json!(-1), "0 or greater"));
    System { complete: |product| product["price"] = 1.into(), ..system }
}

fn orders() -> System {
    let amount = ("shipping_amount", "1234567890123456.7891");
    let fields = Fields { key: "entity_id", code: "ext_order_id", name: "customer_note", amount };
    shop(Entity::Orders, "entity: orders, filter: status != canceled", fields, ("status", Value::Null, "only be read"))
}

fn customers() -> System {
    // A customer has no decimal field, so the number goes into a text.
    let fields = Fields { key: "id", code: "email", name: "lastname", amount: ("taxvat", LONG_AMOUNT) };
    let mut system = shop(Entity::Customers, "entity: customers", fields, ("group_id", json!(99), "group id does not"));
    system.secrets.retain(|(name, _)| *name == "ACCESS");
    let complete = |customer: &mut Value| {
        customer["email"] = format!("{}@example.com", text(&customer["email"]).replace(' ', ".")).into();
        customer["firstname"] = "Ada".into();
    };
    System { connection: "auth: {type: bearer, token: '${secrets.ACCESS}'}".into(), complete, ..system }
}
