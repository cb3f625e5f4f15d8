//! The JSON form of `$batch`. Its requests run one after another, each in a transaction of its own.

use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value, json};

use crate::{Call, RawReply, Reply, header};

pub(super) fn compose<'a>(writes: impl Iterator<Item = (String, &'a Call)>) -> String {
    let request = |((path, call), number): ((String, &Call), usize)| {
        let text = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
        };
        let headers: Map<String, Value> = call.headers.iter().map(text).collect();
        let mut request =
            json!({"id": number.to_string(), "method": call.method.as_str(), "url": path, "headers": headers});
        if let Some(body) = &call.body {
            request["headers"]["content-type"] = "application/json".into();
            request["body"] = crate::json::fields(body);
        }
        request
    };
    json!({"requests": writes.zip(1..).map(request).collect::<Vec<_>>()}).to_string()
}

/// One answer for each request that the service got to, in order.
pub(super) fn answers(reply: &Reply) -> Result<Vec<RawReply>, &'static str> {
    let document: Value = serde_json::from_slice(&reply.body).map_err(|_| "it is not JSON")?;
    let responses = document["responses"].as_array().ok_or("it has no `responses`")?;
    let answer = |number: usize| {
        let id = number.to_string();
        let response = responses.iter().find(|it| it["id"] == *id).ok_or("its parts do not fit the requests")?;
        let status = StatusCode::from_bytes(crate::json::plain(&response["status"]).as_bytes());
        let headers = response["headers"].as_object().into_iter().flatten();
        Ok(RawReply {
            status: status.map_err(|_| "a part has no status")?,
            headers: headers.filter_map(|(name, value)| header(name, value.as_str()?).ok()).collect(),
            body: if response["body"].is_null() { Bytes::new() } else { response["body"].to_string().into() },
        })
    };
    (1..=responses.len()).map(answer).collect()
}
