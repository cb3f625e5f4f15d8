//! Secrets in Parameter Store.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_ssm::Client;
use aws_sdk_ssm::types::ParameterType;
use erpsync_core::platform::{Clock, PlatformError, Secrets};
use jiff::Timestamp;
use tokio::sync::Mutex;

use crate::error::{describe, describe_without_message};

const NAME_BYTES: usize = 128;
/// What a standard parameter holds.
const VALUE_BYTES: usize = 4096;

/// An account gets 40 reads a second, so values are cached for a while.
const VALUE_TTL: Duration = Duration::from_secs(10);
/// Short, because a missing secret is probably about to be set.
const ABSENCE_TTL: Duration = Duration::from_secs(1);

/// One `SecureString` for each secret, below a path.
pub struct ParameterSecrets {
    client: Client,
    path: String,
    /// The monotonic clock may stand still while Lambda has frozen the process.
    clock: Arc<dyn Clock>,
    /// Locked during a call, so that those who want one secret at the same time cause one read.
    cache: Mutex<HashMap<String, Cached>>,
}

struct Cached {
    value: Option<String>,
    valid: Range<Timestamp>,
}

impl ParameterSecrets {
    pub(crate) fn new(client: Client, path: &str, clock: Arc<dyn Clock>) -> Self {
        Self { client, path: path.trim_end_matches('/').to_owned(), clock, cache: Mutex::default() }
    }

    fn parameter(&self, name: &str) -> Result<String, PlatformError> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
        if is_plain && (1..=NAME_BYTES).contains(&name.len()) {
            return Ok(format!("{}/{name}", self.path));
        }
        // The name is not repeated, because it may be `NAME=value` typed by mistake.
        Err(PlatformError(format!("a secret's name must be 1 to {NAME_BYTES} letters, digits, `_` or `-`")))
    }
}

#[async_trait]
impl Secrets for ParameterSecrets {
    async fn get(&self, name: &str) -> Result<Option<String>, PlatformError> {
        let parameter = self.parameter(name)?;
        let mut cache = self.cache.lock().await;
        if let Some(cached) = cache.get(name).filter(|cached| cached.valid.contains(&self.clock.now())) {
            return Ok(cached.value.clone());
        }
        let value = match self.client.get_parameter().name(&parameter).with_decryption(true).send().await {
            Ok(answer) => answer.parameter.and_then(|parameter| parameter.value),
            Err(error) if error.as_service_error().is_some_and(|error| error.is_parameter_not_found()) => None,
            Err(error) => return Err(PlatformError(format!("cannot read `{parameter}`: {}", describe(&error)))),
        };
        let now = self.clock.now();
        let valid = now..now + if value.is_some() { VALUE_TTL } else { ABSENCE_TTL };
        cache.insert(name.to_owned(), Cached { value: value.clone(), valid });
        Ok(value)
    }

    async fn set(&self, name: &str, value: &str) -> Result<(), PlatformError> {
        let parameter = self.parameter(name)?;
        let refuse = |why: &str| PlatformError(format!("Parameter Store cannot take `{parameter}`: {why}"));
        if !(1..=VALUE_BYTES).contains(&value.len()) {
            return Err(refuse(&format!("a value has 1 to {VALUE_BYTES} bytes")));
        }
        if value.split_once("{{").is_some_and(|(_, rest)| rest.contains("}}")) {
            return Err(refuse("a value may not hold `{{` followed by `}}`; choose another secret"));
        }
        let mut cache = self.cache.lock().await;
        cache.remove(name);
        let request = self.client.put_parameter().name(&parameter).value(value).r#type(ParameterType::SecureString);
        request.overwrite(true).send().await.map(drop).map_err(|error| refuse(&describe_without_message(&error)))
    }
}
