//! `$batch`, as `multipart/mixed`.

use std::collections::HashSet;

use axum::http::HeaderName;

use super::multipart::{answer_part, change_set_part, head_and_body, header, join, split};
use super::{Call, Version};
use crate::{Reply, Request};

/// A request, and the `Content-ID` that its answer repeats.
type Operation = (Request, Option<String>);

enum Part {
    Single(Box<Operation>),
    ChangeSet(Vec<Operation>),
}

impl Call<'_> {
    /// Nothing is applied unless the whole batch is well-formed.
    pub(super) fn batch(&self) -> Result<Reply, String> {
        let mut ids = HashSet::new();
        let parts = split(&self.request.headers, &self.request.body)?.into_iter().map(|part| self.part(part, &mut ids));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        let is_v2 = self.version == Version::V2;
        let goes_on = !self.options.batch_stops_at_error && (is_v2 || self.prefers("odata.continue-on-error"));
        let mut answers = Vec::new();
        for part in &parts {
            let answer = match part {
                Part::Single(operation) => self.perform(operation),
                Part::ChangeSet(operations) => self.change_set(operations, answers.len()),
            };
            let failed = answer.is_err();
            answers.push(answer.unwrap_or_else(|failure| failure));
            if failed && !goes_on {
                break;
            }
        }
        let (content_type, body) = join("batchresponse_5e1f", &answers);
        let reply = Reply::new(if is_v2 { 202 } else { 200 }, &content_type, body);
        Ok(if goes_on && !is_v2 { reply.header("preference-applied", "odata.continue-on-error") } else { reply })
    }

    fn part(&self, text: &str, ids: &mut HashSet<String>) -> Result<Part, String> {
        let (headers, content) = head_and_body(text)?;
        if header(&headers, "content-type") == Some("application/http") {
            let operation = self.operation(text)?;
            let is_allowed = self.version == Version::V4 || operation.0.method == "GET";
            return is_allowed.then(|| Part::Single(operation.into())).ok_or("A write must be in a change set".into());
        }
        let operations = split(&headers, content)?.into_iter().map(|text| self.operation(text));
        let operations = operations.collect::<Result<Vec<_>, _>>()?;
        for (request, id) in &operations {
            if request.method == "GET" {
                return Err("A change set cannot hold a GET".into());
            }
            if self.version == Version::V4 && !id.clone().is_some_and(|id| ids.insert(id)) {
                return Err("Each request of a change set needs a Content-ID that is unique in the batch".into());
            }
        }
        Ok(Part::ChangeSet(operations))
    }

    fn operation(&self, text: &str) -> Result<Operation, String> {
        let (mime, message) = head_and_body(text)?;
        let is_binary = header(&mime, "content-transfer-encoding") == Some("binary");
        if header(&mime, "content-type") != Some("application/http") || !is_binary {
            return Err("A request must be application/http, with the transfer encoding binary".into());
        }
        let (line, rest) = message.split_once("\r\n").ok_or("A part has no request line")?;
        let [method, target, "HTTP/1.1"] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(format!("'{line}' is no request line"));
        };
        let url = url::Url::parse(&format!("{}/", self.root)).and_then(|root| root.join(target));
        let url = url.ok().filter(|url| url.as_str().starts_with(&format!("{}/", self.root)));
        let url = url.ok_or_else(|| format!("'{target}' is outside this service"))?;
        let (mut headers, body) = head_and_body(rest)?;
        headers.extend(self.request.headers.get("host").map(|host| (HeaderName::from_static("host"), host.clone())));
        let request = Request::of(method, url.path(), url.query().unwrap_or_default(), headers, body.to_owned());
        Ok((request, header(&mime, "content-id").map(str::to_owned)))
    }

    /// All or nothing. A failure is answered once, for the whole set.
    fn change_set(&self, operations: &[Operation], number: usize) -> Result<String, String> {
        let tables = self.company.values().filter(|_| operations.len() > 1);
        let rollbacks: Vec<_> = tables.map(|table| table.rollback()).collect();
        let answers = operations.iter().map(|operation| self.perform(operation)).collect::<Result<Vec<_>, _>>();
        let answers = answers.inspect_err(|_| rollbacks.into_iter().for_each(|roll_back| roll_back()))?;
        Ok(change_set_part(&format!("changesetresponse_{number}"), &answers))
    }

    /// The answer as a MIME part, which is an `Err` if it is a failure.
    fn perform(&self, (request, id): &Operation) -> Result<String, String> {
        let segments = request.segments();
        let path: Vec<_> = segments.iter().skip(self.request.segments().len() - 1).map(String::as_str).collect();
        let call = Call { request, options: self.options.clone(), root: self.root.clone(), ..*self };
        let reply =
            if path == ["$batch"] { self.error(400, "A batch cannot hold a batch") } else { call.answer(&path) };
        let part = answer_part(id.as_deref(), &reply);
        if (200..300).contains(&reply.status) { Ok(part) } else { Err(part) }
    }
}
