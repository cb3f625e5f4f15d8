//! A simulated Magento 2 shop.

mod attributes;
mod auth;
mod bulk;
mod categories;
mod configurable;
mod customers;
mod database;
mod error;
mod input;
mod inventory;
mod orders;
mod products;
mod routes;
mod search;
mod service;

use std::io;
use std::sync::{Mutex, MutexGuard};

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};

pub use auth::MagentoIntegration;
use database::{Call, DEFAULT_VIEW, Database, GLOBAL, Scoped, existing, with_custom_attributes};
use error::{Error, Outcome};
use input::{arguments, blank, decimal, id, list, merge, number, pick, text, url_key};
use search::{search, search_records, trim};
use service::Installation;

use crate::{Request, Simulated, lock};

/// What differs between installations and releases.
#[derive(Clone, Copy, Debug)]
pub struct MagentoOptions {
    /// Takes the integration's access token as a bearer token. Off by default.
    pub integration_as_bearer: bool,
    /// How far an OAuth timestamp may be ahead of the shop's clock: 600 by default.
    pub timestamp_lead_seconds: i64,
    /// Off by default.
    pub input_limits: Option<MagentoLimits>,
    /// A page past the end is the last page again, as before 2.4. Off by default.
    pub repeat_last_page: bool,
    /// How many queued operations the consumer runs before each request: all by default.
    pub operations_per_request: usize,
}

impl Default for MagentoOptions {
    fn default() -> Self {
        Self {
            integration_as_bearer: false,
            timestamp_lead_seconds: 600,
            input_limits: None,
            repeat_last_page: false,
            operations_per_request: usize::MAX,
        }
    }
}

/// The input limits. The default is Magento's.
#[derive(Clone, Copy, Debug)]
pub struct MagentoLimits {
    /// Objects in any list of a synchronous call.
    pub list: usize,
    pub queued_list: usize,
    pub page_size: usize,
    pub default_page_size: usize,
}

impl Default for MagentoLimits {
    fn default() -> Self {
        Self { list: 20, queued_list: 5000, page_size: 300, default_page_size: 20 }
    }
}

/// Magento 2's REST API at `/rest`.
///
/// It starts with website 1 (`base`), store view 1 (`default`), attribute set 4 (`Default`), root category 2,
/// customer groups 1 to 3, the source `default` and one active [integration](Self::integration).
pub type Magento = Simulated<Mutex<Installation>>;

impl Magento {
    pub fn start() -> io::Result<Self> {
        Self::serve(|clock| Mutex::new(Installation { database: Database::installed(), clock, ..Default::default() }))
    }

    fn shop(&self) -> MutexGuard<'_, Installation> {
        lock(&self.service)
    }

    pub fn configure(&self, change: impl FnOnce(&mut MagentoOptions)) {
        change(&mut self.shop().options);
    }

    pub fn integration(&self) -> MagentoIntegration {
        self.shop().access.integration.clone()
    }

    pub fn revoke_integration(&self) {
        self.shop().access.revoked = true;
    }

    /// A bearer token that lasts four hours.
    pub fn admin_token(&self) -> String {
        self.shop().access.issue_admin_token(self.clock().now())
    }

    /// Replaces the permissions that callers lack, such as `Magento_Catalog::products`.
    pub fn deny(&self, resources: &[&str]) {
        self.shop().access.denied = resources.iter().map(|&resource| resource.into()).collect();
    }

    pub fn add_website(&self, code: &str) -> u64 {
        self.shop().database.add_website(code)
    }

    pub fn add_store_view(&self, code: &str, website: u64) -> u64 {
        self.shop().database.add_view(code, website)
    }

    pub fn add_source(&self, code: &str) {
        self.shop().database.sources.push(code.into());
    }

    /// Adds a global attribute to the default set, and gives it. `input` is `text`, `select` and so on.
    pub fn add_attribute(&self, code: &str, input: &str, labels: &[&str]) -> Value {
        let options: Value = labels.iter().map(|label| json!({"label": label})).collect();
        let database = &mut self.shop().database;
        database.sets.entry(attributes::DEFAULT_SET).or_default().attributes.push(code.into());
        database.insert_attribute(&json!({"attribute_code": code, "frontend_input": input, "options": options}))
    }

    /// Does what an administrator would, by way of a route such as `all/V1/products`. Panics if it is refused.
    pub fn admin(&self, method: &str, route: &str, body: Value) -> Value {
        let (path, query) = route.split_once('?').unwrap_or((route, ""));
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let request = Request::of(method, &format!("/rest/{path}"), query, headers, body.to_string());
        let outcome = self.shop().answer(&request, true);
        outcome.unwrap_or_else(|error| panic!("{method} {route} was refused: {}", error.text())).1
    }

    /// A product's global values.
    pub fn product(&self, sku: &str) -> Option<Value> {
        self.product_in("all", sku)
    }

    /// A product as a store view shows it.
    pub fn product_in(&self, store: &str, sku: &str) -> Option<Value> {
        let database = &self.shop().database;
        let store = database.store_named(store).expect("the store view exists");
        Some(database.product(&sku.into()).ok()?.render_with_stock(store))
    }

    pub fn products(&self) -> Vec<Value> {
        self.shop().database.products.values().map(|product| product.render_with_stock(GLOBAL)).collect()
    }

    /// All categories, the two roots first.
    pub fn categories(&self) -> Vec<Value> {
        self.shop().database.categories.values().map(|category| categories::render(category, GLOBAL)).collect()
    }

    pub fn attribute_sets(&self) -> Vec<Value> {
        self.shop().database.sets.values().map(|set| set.record.clone()).collect()
    }

    pub fn customers(&self) -> Vec<Value> {
        self.shop().database.customers.values().cloned().collect()
    }

    pub fn source_items(&self) -> Vec<Value> {
        self.shop().database.source_items.values().cloned().collect()
    }

    pub fn orders(&self) -> Vec<Value> {
        self.shop().database.orders.values().cloned().collect()
    }

    /// Places an order and gives its `entity_id`. Numbers, timestamps, addresses and totals are filled in.
    ///
    /// Each of `items` has a `sku`, and may have `qty_ordered` and `price`; `"product_type": "configurable"` makes
    /// two lines of it. Without `customer_id` the buyer is a guest. `shipping_address` goes into the shipping
    /// assignment. A given `updated_at` is kept, which imitates a late commit.
    pub fn place_order(&self, order: Value) -> u64 {
        let shop = &mut *self.shop();
        shop.database.place_order(&order, &shop.now())
    }

    /// Replaces members of an order, and moves `updated_at` unless that is among them.
    pub fn change_order(&self, id: u64, changes: Value) {
        let shop = &mut *self.shop();
        let now = shop.now();
        let order = shop.database.orders.get_mut(&id).expect("the order exists");
        order["updated_at"] = now.into();
        input::merge(order, &changes);
    }

    /// While the consumer is stopped, bulk operations stay open.
    pub fn set_consumer_running(&self, running: bool) {
        self.shop().database.bulks.stopped = !running;
    }

    /// Forgets all bulks, as the shop's daily job does with old ones. Their open operations never run.
    pub fn clear_bulks(&self) {
        self.shop().database.bulks.clear();
    }

    pub fn open_operations(&self) -> usize {
        self.shop().database.bulks.queue.len()
    }

    /// The next writes, queued ones too, meet a database deadlock. That is a 400.
    pub fn deadlock_next_writes(&self, count: usize) {
        self.shop().database.pending_failures.extend((0..count).map(|_| Error::deadlock()));
    }

    /// The next writes end in a fatal error, which has a shape of its own.
    pub fn crash_next_writes(&self, count: usize) {
        self.shop().database.pending_failures.extend((0..count).map(|_| Error::fatal()));
    }

    /// Requests refused for their path, credentials or form, and the mistakes that Magento lets pass in silence:
    /// a dropped attribute, a label in place of an option id, and stock for an unknown SKU.
    pub fn violations(&self) -> Vec<String> {
        self.shop().database.violations.clone()
    }
}
