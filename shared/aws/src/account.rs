//! Region, credentials and endpoint, and the adapters that use them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sqs::config::{Credentials, SharedCredentialsProvider};
use erpsync_core::platform::{Clock, PlatformError};
use object_store::aws::AmazonS3Builder;
use object_store::{ClientOptions, ObjectStore};

use crate::store::{ATTEMPT_TIMEOUT, CALL_TIMEOUT};
use crate::{DynamoStore, EventBus, ParameterSecrets, SqsQueue};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Enough for a segment of a few megabytes. No retry begins later than this after the first attempt.
const S3_TIMEOUT: Duration = Duration::from_secs(15);
const S3_RETRIES: usize = 4;

/// Environment variables, of which an empty one counts as unset.
#[derive(Clone)]
pub struct Variables(pub HashMap<String, String>);

impl Variables {
    pub fn of_process() -> Self {
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Self(std::env::vars_os().filter_map(as_text).collect())
    }

    pub fn optional(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str, PlatformError> {
        self.optional(name).ok_or_else(|| PlatformError(format!("the environment variable {name} is not set")))
    }
}

/// Takes everything from the variables that Lambda sets, so no profile or metadata service is ever asked.
pub struct Account {
    pub sdk: SdkConfig,
    region: String,
    credentials: Credentials,
}

impl Account {
    pub fn new(variables: &Variables) -> Result<Self, PlatformError> {
        Self::in_region(variables, variables.required("AWS_REGION")?)
    }

    pub fn in_region(variables: &Variables, region: &str) -> Result<Self, PlatformError> {
        let region = region.to_owned();
        let credentials = Credentials::new(
            variables.required("AWS_ACCESS_KEY_ID")?,
            variables.required("AWS_SECRET_ACCESS_KEY")?,
            variables.optional("AWS_SESSION_TOKEN").map(str::to_owned),
            None,
            "environment",
        );
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_attempt_timeout(ATTEMPT_TIMEOUT)
            .operation_timeout(CALL_TIMEOUT);
        let mut sdk = SdkConfig::builder()
            .behavior_version(BehaviorVersion::v2026_12_14())
            .region(Region::new(region.clone()))
            .credentials_provider(SharedCredentialsProvider::new(credentials.clone()))
            .retry_config(RetryConfig::standard())
            .timeout_config(timeouts.build());
        sdk.set_endpoint_url(variables.optional("AWS_ENDPOINT_URL").map(str::to_owned));
        Ok(Self { sdk: sdk.build(), region, credentials })
    }

    pub fn store(&self, table: &str) -> DynamoStore {
        DynamoStore::new(aws_sdk_dynamodb::Client::new(&self.sdk), table)
    }

    pub fn queue(&self, url: &str) -> SqsQueue {
        SqsQueue::new(aws_sdk_sqs::Client::new(&self.sdk), url)
    }

    pub fn event_bus(&self, name: &str) -> EventBus {
        EventBus::new(aws_sdk_eventbridge::Client::new(&self.sdk), name)
    }

    pub fn secrets(&self, path: &str, clock: Arc<dyn Clock>) -> ParameterSecrets {
        ParameterSecrets::new(aws_sdk_ssm::Client::new(&self.sdk), path, clock)
    }

    pub fn objects(&self, bucket: &str) -> Result<Arc<dyn ObjectStore>, PlatformError> {
        let endpoint = self.sdk.endpoint_url();
        let options = ClientOptions::new()
            .with_allow_http(endpoint.is_some())
            .with_connect_timeout(CONNECT_TIMEOUT)
            .with_timeout(S3_TIMEOUT);
        let retries =
            object_store::RetryConfig { max_retries: S3_RETRIES, retry_timeout: S3_TIMEOUT, ..Default::default() };
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(&self.region)
            .with_access_key_id(self.credentials.access_key_id())
            .with_secret_access_key(self.credentials.secret_access_key())
            .with_virtual_hosted_style_request(endpoint.is_none())
            .with_client_options(options)
            .with_retry(retries);
        if let Some(token) = self.credentials.session_token() {
            builder = builder.with_token(token);
        }
        if let Some(endpoint) = endpoint {
            builder = builder.with_endpoint(endpoint);
        }
        Ok(Arc::new(builder.build().map_err(|error| PlatformError(format!("S3 bucket `{bucket}`: {error}")))?))
    }
}
