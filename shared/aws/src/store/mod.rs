//! The key-value store on DynamoDB.

mod commit;
mod error;
mod item;
mod read;

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::client::Waiters;
use aws_sdk_dynamodb::config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::types::{AttributeDefinition, BillingMode, KeySchemaElement, KeyType, ScalarAttributeType};
use erpsync_core::store::{Item, ItemKey, Range, Revision, Store, StoreError, Write};

/// Both are shorter than a lease, whereas the SDK by itself waits minutes for a silent connection.
pub(crate) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(4);
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const TABLE_WAIT: Duration = Duration::from_secs(120);

/// A [`Store`] in one table, whose partition key is the string `pk` and whose sort key is the string `sk`.
#[derive(Clone, Debug)]
pub struct DynamoStore {
    client: Client,
    table: String,
}

impl DynamoStore {
    /// Unless `client` has time limits of its own, an attempt gets 4 s and a call with its retries 10 s.
    pub fn new(client: Client, table: impl Into<String>) -> Self {
        let ours = TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).operation_timeout(CALL_TIMEOUT);
        let theirs = client.config().timeout_config().map(TimeoutConfig::to_builder).unwrap_or_default();
        let config = client.config().to_builder().timeout_config(theirs.take_unset_from(ours).build()).build();
        Self { client: Client::from_conf(config), table: table.into() }
    }

    /// Creates the table unless it exists, and waits until it can be used. For tests and emulators.
    pub async fn create_table(&self) -> Result<(), StoreError> {
        let mut request = self.client.create_table().table_name(&self.table).billing_mode(BillingMode::PayPerRequest);
        for (name, role) in [(item::COLLECTION, KeyType::Hash), (item::NAME, KeyType::Range)] {
            let definition = AttributeDefinition::builder().attribute_name(name).attribute_type(ScalarAttributeType::S);
            let element = KeySchemaElement::builder().attribute_name(name).key_type(role);
            request = request
                .attribute_definitions(definition.build().expect("name and type are set"))
                .key_schema(element.build().expect("name and role are set"));
        }
        if let Err(error) = request.send().await
            && !error.as_service_error().is_some_and(|error| error.is_resource_in_use_exception())
        {
            return Err(self.classify(&error));
        }
        let ready = self.client.wait_until_table_exists().table_name(&self.table).wait(TABLE_WAIT).await;
        ready.map(drop).map_err(|error| StoreError::Unavailable(self.about_table(crate::error::causes(&error))))
    }
}

#[async_trait]
impl Store for DynamoStore {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        self.read_one(key).await
    }

    async fn get_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        self.read_many(keys).await
    }

    async fn range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        self.read_range(range).await
    }

    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        self.write(revision, writes).await
    }
}
