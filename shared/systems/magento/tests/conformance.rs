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
    has_etags: false,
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
    magento.add_store_view("en", 1);
    magento.add_attribute("shade", "select", &["Red", "Blue"]);
    magento.add_attribute("uses", "multiselect", &["Indoor", "Outdoor"]);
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

/// `fields` are those of the route's `map`.
async fn writer(target: &'static str, fields: &str) -> Writer {
    let upserts = target.contains("products") || target.contains("stock");
    let map = Vec::from_iter(fields.split(' ').map(|field| format!("{field}: '${{{field}}}'"))).join(", ");
    let adapter = TargetAdapter { system: products(), target, upserts, finds: !upserts, has_etags: false };
    Writer::mapping(adapter, &format!("map: {{{map}}},")).await
}

#[tokio::test]
async fn a_product_is_shown_with_labels_views_and_children() {
    let target = "entity: products, on_delete: keep, stores: {en: {name: '${a}'}}";
    let fields =
        "sku name price status attribute_set website_ids shade uses children configurable_attributes stock_item";
    let writer = writer(target, fields).await;
    let child = json!({
        "sku": "A-1", "name": "Anvil", "price": 5, "status": false, "attribute_set": "default", "website_ids": 1,
        "shade": "red", "uses": ["Outdoor", "New"], "stores": {"en": {"name": "In English"}},
    });
    let id = reader::assert_shown(&writer, &child).await;
    let other = json!({"status": true, "shade": "Blue", "uses": ["Outdoor"], "stores": {"en": {"name": null}}});
    let held = json!({"status": false, "shade": "Red", "uses": ["Outdoor", "New"], "stores": child["stores"]});
    assert_eq!(reader::shown(&writer, &other, &id).await, held);
    let parent = json!({"sku": "A", "name": "Anvils", "children": ["a-1"], "configurable_attributes": "shade"});
    let id = reader::assert_shown(&writer, &parent).await;
    let other = json!({"children": [], "configurable_attributes": ["size"], "stock_item": {"is_in_stock": false}});
    let held = reader::shown(&writer, &other, &id).await;
    assert_eq!((&held["children"], &held["configurable_attributes"]), (&json!(["A-1"]), &json!(["shade"])));
    assert_eq!(held["stock_item"]["is_in_stock"], true);
    assert_eq!(writer.reader().await.stored_in(&["shade".into()]), [["custom_attributes", "shade"]]);
}

#[tokio::test]
async fn stock_categories_sets_and_addresses_are_shown_as_they_were_sent() {
    let stock = writer("entity: stock, on_delete: keep", "sku quantity status").await;
    stock.create_in("products", &json!({"sku": "A", "name": "Anvil", "price": 1})).await;
    reader::assert_shown(&stock, &json!({"sku": "A", "source_code": null, "quantity": 3, "status": true})).await;
    let categories = writer("entity: categories, on_delete: keep", "name parent_id url_key").await;
    reader::assert_shown(&categories, &json!({"name": "Tools", "parent_id": null, "url_key": "All Tools"})).await;
    let sets = writer("entity: attribute_sets, on_delete: keep", "attribute_set_name attributes").await;
    let set = json!({"attribute_set_name": "Tools", "based_on": "Default", "attributes": ["shade"]});
    let id = reader::assert_shown(&sets, &set).await;
    assert_eq!(reader::shown(&sets, &json!({"attributes": ["shade", "x"]}), &id).await["attributes"], json!(["shade"]));
    let address = json!({
        "firstname": "Ada", "lastname": "King", "street": "1 Main St", "city": "Ely", "telephone": "1",
        "postcode": "CB7", "country_id": "GB", "default_billing": false,
    });
    let customers = writer("entity: customers, on_delete: keep", "email firstname lastname addresses").await;
    let customer = json!({"email": "ada@example.com", "firstname": "Ada", "lastname": "King", "addresses": [address]});
    reader::assert_shown(&customers, &customer).await;
}
