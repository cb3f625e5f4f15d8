//! The store on DynamoDB.

mod store;

pub use store::DynamoStore;
