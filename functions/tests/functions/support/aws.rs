//! A stand-in for the five services, which records each call as IAM would see it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use erpsync_aws::Variables;
use erpsync_core::store::MemoryStore;
use serde_json::{Value, json};

use super::sqs::{self, Sqs};
use super::template::{TEMPLATE, resolve, text};
use super::{dynamodb, s3};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Access {
    pub action: String,
    pub resource: String,
    /// DynamoDB's partition key.
    pub key: Option<String>,
}

impl Access {
    pub(crate) fn new(action: &str, resource: impl Into<String>) -> Self {
        Self { action: action.into(), resource: resource.into(), key: None }
    }
}

#[derive(Default)]
pub(crate) struct Services {
    /// By access key, which is the caller's logical id.
    pub accesses: BTreeMap<String, BTreeSet<Access>>,
    /// The operation and body of each call but S3's.
    pub requests: Vec<(String, Value)>,
    pub messages: BTreeMap<String, VecDeque<String>>,
    pub sqs: Sqs,
    /// The regions that requests were signed for.
    pub regions: BTreeSet<String>,
    pub events: Vec<Value>,
    pub parameters: BTreeMap<String, Value>,
    pub objects: BTreeMap<String, Bytes>,
    /// The error code, if any, for each of the next entries of `PutEvents`.
    pub entry_errors: VecDeque<Option<&'static str>>,
    /// A request whose body holds one of these is refused, by a message that quotes the body.
    pub refused: Vec<&'static str>,
}

#[derive(Clone, Default)]
pub(crate) struct Aws {
    pub table: Arc<MemoryStore>,
    services: Arc<Mutex<Services>>,
    pub url: String,
}

impl Aws {
    pub(crate) async fn start() -> Self {
        let aws = Self::default();
        let address = super::serve(Router::new().fallback(answer).with_state(aws.clone())).await;
        Self { url: format!("http://{address}"), ..aws }
    }

    pub(crate) fn services(&self) -> MutexGuard<'_, Services> {
        self.services.lock().unwrap()
    }

    pub(crate) fn requests(&self, operation: &str) -> Vec<Value> {
        self.services().requests.iter().filter(|(name, _)| name == operation).map(|(_, body)| body.clone()).collect()
    }

    /// The template's environment, and what Lambda adds to it.
    pub(crate) fn variables(&self, function: &str) -> Variables {
        let ours = TEMPLATE["Globals"]["Function"]["Environment"]["Variables"].as_object().unwrap();
        let lambdas = [
            ("AWS_ENDPOINT_URL", self.url.as_str()),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", function),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_SESSION_TOKEN", "session"),
        ];
        let ours = ours.iter().map(|(name, value)| (name.clone(), resolve(value)));
        Variables(ours.chain(lambdas.map(|(name, value)| (name.to_owned(), value.to_owned()))).collect())
    }
}

async fn answer(State(aws): State<Aws>, method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap());
    if header("x-amz-security-token") != Some("session") {
        return StatusCode::FORBIDDEN.into_response();
    }
    let scope: Vec<&str> = header("authorization").unwrap().split("Credential=").nth(1).unwrap().split('/').collect();
    let [caller, _date, region, ..] = scope[..] else { panic!("{scope:?} is no scope") };
    aws.services().regions.insert(region.to_owned());
    let mut accesses = Vec::new();
    let response = match header("x-amz-target").and_then(|target| target.split_once('.')) {
        None => s3::answer(&mut aws.services().objects, &method, &uri, header("range"), body, &mut accesses),
        Some((_, operation)) if sqs::OPERATIONS.contains(&operation) => {
            let (request, mut services) = (serde_json::from_slice::<Value>(&body).unwrap(), aws.services());
            services.requests.push((operation.to_owned(), request.clone()));
            services.sqs.answer(operation, &request, &mut accesses)
        }
        Some((service, operation)) => {
            let request: Value = serde_json::from_slice(&body).unwrap();
            aws.services().requests.push((operation.to_owned(), request.clone()));
            let is_refused = aws.services().refused.iter().any(|part| request.to_string().contains(part));
            let answer = if is_refused {
                Err(json!({"__type": "ValidationException", "message": request.to_string()}))
            } else if service.starts_with("DynamoDB") {
                dynamodb::answer(&aws.table, operation, &request, &mut accesses).await
            } else {
                aws.services().answer(operation, &request, &mut accesses)
            };
            let status = if answer.is_ok() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
            (status, answer.unwrap_or_else(|error| error).to_string()).into_response()
        }
    };
    aws.services().accesses.entry(caller.to_owned()).or_default().extend(accesses);
    response
}

impl Services {
    fn answer(&mut self, operation: &str, request: &Value, accesses: &mut Vec<Access>) -> Result<Value, Value> {
        let parameter = || format!("arn:Partition:ssm:Region:AccountId:parameter{}", text(&request["Name"]));
        match operation {
            "SendMessage" => {
                let queue = text(&request["QueueUrl"]);
                accesses.push(Access::new("sqs:SendMessage", format!("{queue}.Arn")));
                self.messages.entry(queue.into()).or_default().push_back(text(&request["MessageBody"]).into());
                Ok(json!({"MessageId": "1"}))
            }
            "PutEvents" => {
                let mut results = Vec::new();
                for entry in request["Entries"].as_array().unwrap() {
                    accesses.push(Access::new("events:PutEvents", format!("{}.Arn", text(&entry["EventBusName"]))));
                    let error = self.entry_errors.pop_front().flatten();
                    self.events.extend(error.is_none().then(|| entry.clone()));
                    results.push(error.map_or(json!({"EventId": "1"}), |code| json!({"ErrorCode": code})));
                }
                let failed = results.iter().filter(|result| result.get("ErrorCode").is_some()).count();
                Ok(json!({"FailedEntryCount": failed, "Entries": results}))
            }
            "PutParameter" => {
                accesses.push(Access::new("ssm:PutParameter", parameter()));
                self.parameters.insert(text(&request["Name"]).into(), request["Value"].clone());
                Ok(json!({"Version": 1}))
            }
            "GetParameter" => {
                accesses.push(Access::new("ssm:GetParameter", parameter()));
                let value =
                    self.parameters.get(text(&request["Name"])).ok_or(json!({"__type": "ParameterNotFound"}))?;
                let value = if request["WithDecryption"] == true { value } else { &json!("encrypted") };
                Ok(json!({"Parameter": {"Value": value}}))
            }
            _ => {
                accesses.push(Access::new(operation, "unknown to the stand-in"));
                Err(json!({"__type": "UnknownOperationException"}))
            }
        }
    }
}
