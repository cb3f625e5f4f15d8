//! `$batch`, as JSON or as `multipart/mixed`.

use axum::http::{HeaderMap, HeaderName};
use serde_json::{Value, json};
use url::Url;

use super::{Call, Failure, Outcome, State};
use crate::odata::multipart::{answer_part, change_set_part, head_and_body, header, join, split};
use crate::{Reply, Request};

const MAX_OPERATIONS: usize = 100;

/// A request, and the id that its answer repeats.
type Operation = (Request, Value);

/// One operation, or a change set.
struct Group {
    operations: Vec<Operation>,
    is_change_set: bool,
}

impl Call<'_> {
    pub(super) fn batch(&self, state: &mut State) -> Outcome<Reply> {
        if self.request.header("content-type").is_some_and(|it| it.starts_with("multipart/mixed")) {
            return self.multipart_batch(state);
        }
        let body = Value::from(self.body()?);
        let groups = body["requests"].as_array().and_then(|all| all.iter().map(|it| self.json_group(it)).collect());
        let groups: Vec<_> = groups.ok_or_else(malformed)?;
        let response = |(id, reply): (&Value, Reply)| {
            let mut response = json!({"id": id, "status": reply.status});
            response["headers"] = reply.headers.into_iter().collect();
            if let Ok(body) = serde_json::from_slice(&reply.body) {
                response["body"] = body;
            }
            response
        };
        let responses: Value = self.run(state, &groups)?.into_iter().flatten().map(response).collect();
        Ok(Reply::json(200, json!({"responses": responses})))
    }

    fn multipart_batch(&self, state: &mut State) -> Outcome<Reply> {
        let parts = split(&self.request.headers, &self.request.body).map_err(Failure::bad_request)?;
        let groups: Vec<_> = parts.iter().map(|it| self.mime_group(it)).collect::<Option<_>>().ok_or_else(malformed)?;
        let part = |(group, answers): (&Group, Vec<(&Value, Reply)>)| {
            let parts: Vec<_> = answers.iter().map(|(id, reply)| answer_part(id.as_str(), reply)).collect();
            if !group.is_change_set || answers.iter().any(|(_, reply)| reply.status >= 400) {
                return parts.last().cloned().unwrap_or_default();
            }
            change_set_part("changesetresponse_b3c1", &parts)
        };
        let parts: Vec<_> = groups.iter().zip(self.run(state, &groups)?).map(part).collect();
        let (content_type, body) = join("batchresponse_b3c1", &parts);
        Ok(Reply::new(200, &content_type, body))
    }

    /// The answers of each group that was begun. Those before a rollback still show their success.
    fn run<'a>(&self, state: &mut State, groups: &'a [Group]) -> Outcome<Vec<Vec<(&'a Value, Reply)>>> {
        if groups.iter().map(|group| group.operations.len()).sum::<usize>() > MAX_OPERATIONS {
            return Err(Failure::bad_request(format!("A batch holds at most {MAX_OPERATIONS} operations.")));
        }
        let snapshot = (self.request.header("isolation") == Some("snapshot")).then(|| state.companies.clone());
        let goes_on = snapshot.is_none() && self.request.preferences().any(|it| it == "odata.continue-on-error");
        let mut answers = Vec::new();
        for group in groups {
            let (answered, failed) = self.run_group(state, group);
            answers.push(answered);
            if failed && !goes_on {
                if let Some(before) = snapshot {
                    state.companies = before;
                }
                break;
            }
        }
        Ok(answers)
    }

    /// All or nothing. Also says whether it failed.
    fn run_group<'a>(&self, state: &mut State, group: &'a Group) -> (Vec<(&'a Value, Reply)>, bool) {
        let before = (group.operations.len() > 1).then(|| state.companies.clone());
        let (depth, mut answers) = (self.request.segments().len() - 1, Vec::new());
        for (request, id) in &group.operations {
            let outcome = Call { request, ..*self }.route(state, &request.segments()[depth..]);
            let failed = outcome.is_err();
            answers.push((id, state.reply_for(request, outcome)));
            if failed {
                if let Some(before) = before {
                    state.companies = before;
                }
                return (answers, true);
            }
        }
        (answers, false)
    }

    fn json_group(&self, entry: &Value) -> Option<Group> {
        let mut headers = HeaderMap::new();
        for (name, value) in entry["headers"].as_object().into_iter().flatten() {
            headers.append(name.parse::<HeaderName>().ok()?, value.as_str()?.parse().ok()?);
        }
        let body = entry.get("body").map(Value::to_string).unwrap_or_default();
        let request = self.inner(entry["method"].as_str()?, entry["url"].as_str()?, headers, body)?;
        Some(Group { operations: vec![(request, entry["id"].clone())], is_change_set: false })
    }

    fn mime_group(&self, text: &str) -> Option<Group> {
        let (headers, content) = head_and_body(text).ok()?;
        let is_change_set = header(&headers, "content-type") != Some("application/http");
        let parts = if is_change_set { split(&headers, content).ok()? } else { vec![text] };
        let operation = |text: &str| {
            let (mime, message) = head_and_body(text).ok()?;
            let (line, rest) = message.split_once("\r\n")?;
            let [method, target, "HTTP/1.1"] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            let (headers, body) = head_and_body(rest).ok()?;
            Some((self.inner(method, target, headers, body.to_owned())?, header(&mime, "content-id").into()))
        };
        Some(Group { operations: parts.into_iter().map(operation).collect::<Option<_>>()?, is_change_set })
    }

    fn inner(&self, method: &str, target: &str, mut headers: HeaderMap, body: String) -> Option<Request> {
        let root = format!("{}/", self.root);
        let url = Url::parse(&root).ok()?.join(target).ok().filter(|url| url.as_str().starts_with(&root))?;
        headers.insert("host", self.request.headers.get("host")?.clone());
        Some(Request::of(&method.to_ascii_uppercase(), url.path(), url.query().unwrap_or_default(), headers, body))
    }
}

fn malformed() -> Failure {
    Failure::bad_request("A batch is a list of requests, each with a method, a URL below the root and valid headers.")
}
