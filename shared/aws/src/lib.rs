//! The platform on AWS: DynamoDB, S3, SQS, EventBridge and Parameter Store. Also the `sqs` source.

mod account;
mod error;
mod event_bus;
mod queue;
mod secrets;
mod source;
mod store;

pub use account::{Account, Variables};
pub use event_bus::EventBus;
pub use queue::{SqsQueue, decode_message};
pub use secrets::ParameterSecrets;
pub use source::SqsConnector;
pub use store::DynamoStore;
