//! The platform on AWS: DynamoDB, S3, SQS, EventBridge and Parameter Store.

mod account;
mod error;
mod event_bus;
mod queue;
mod secrets;
mod store;

pub use account::{Account, CONNECT_TIMEOUT, Variables};
pub use error::describe_without_message;
pub use event_bus::EventBus;
pub use queue::{SqsQueue, decode_message};
pub use secrets::ParameterSecrets;
pub use store::DynamoStore;
