//! `$batch`, which stops at its first failure.

use super::{Answer, Call, Database, Refusal, Version};
use crate::odata::multipart::{answer_part, change_set_part, head_and_body, header, join, split};
use crate::{Reply, Request};

struct Operation {
    /// Its `raw_path` is as it was written: relative, absolute or `$1`.
    request: Request,
    id: Option<String>,
}

struct Part {
    operations: Vec<Operation>,
    is_change_set: bool,
}

impl Call<'_> {
    pub(super) fn batch(&self, database: &mut Database) -> Answer {
        let parts = split(&self.request.headers, &self.request.body).map_err(Refusal::malformed)?;
        let parts: Result<Vec<_>, _> = parts.into_iter().map(|text| self.part(text)).collect();
        let mut answers = Vec::new();
        for part in parts.map_err(Refusal::malformed)? {
            let before = (part.operations.len() > 1).then(|| database.clone());
            match self.perform(&part.operations, database) {
                Ok(done) if part.is_change_set => {
                    answers.push(change_set_part(&format!("changesetresponse_{}", answers.len()), &done));
                }
                Ok(done) => answers.extend(done),
                Err(failure) => {
                    if let Some(before) = before {
                        *database = before;
                    }
                    answers.push(failure);
                    break;
                }
            }
        }
        let (content_type, body) = join("batchresponse_b1", &answers);
        Ok(Reply::new(if self.version == Version::V1 { 202 } else { 200 }, &content_type, body))
    }

    fn part(&self, text: &str) -> Result<Part, String> {
        let (headers, content) = head_and_body(text)?;
        if header(&headers, "content-type") == Some("application/http") {
            return Ok(Part { operations: vec![self.operation(text)?], is_change_set: false });
        }
        let operations = split(&headers, content)?.into_iter().map(|text| self.operation(text));
        let operations = operations.collect::<Result<Vec<_>, _>>()?;
        if operations.iter().any(|it| it.request.method == "GET" || (self.version == Version::V2 && it.id.is_none())) {
            return Err("A change set holds no GET, and in v2 each of its requests has a Content-ID".into());
        }
        Ok(Part { operations, is_change_set: true })
    }

    fn operation(&self, text: &str) -> Result<Operation, String> {
        let (mime, message) = head_and_body(text)?;
        if header(&mime, "content-transfer-encoding") != Some("binary") {
            return Err("A part needs the transfer encoding binary".into());
        }
        let (line, rest) = message.split_once("\r\n").ok_or("A part has no request line")?;
        let ([method, target] | [method, target, "HTTP/1.1"]) = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(format!("'{line}' is no request line"));
        };
        let (mut headers, body) = head_and_body(rest)?;
        for name in ["host", crate::server::SCHEME_HEADER] {
            self.request.headers.get(name).and_then(|value| headers.insert(name, value.clone()));
        }
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let request = Request::of(method, path, query, headers, body.into());
        Ok(Operation { request, id: header(&mime, "content-id").map(str::to_owned) })
    }

    /// The answers as MIME parts, or only that of the first failure.
    fn perform(&self, operations: &[Operation], database: &mut Database) -> Result<Vec<String>, String> {
        let (origin, root) = (self.request.origin(), self.version.root());
        let mut created: Vec<(String, String)> = Vec::new();
        let mut answers = Vec::new();
        for Operation { request, id } in operations {
            let first = request.raw_path.split('/').next().unwrap_or_default();
            let location = created.iter().find(|(reference, _)| reference == first).map_or(first, |(_, it)| it);
            let path = format!("{location}{}", &request.raw_path[first.len()..]);
            let path = format!("{root}{}", path.trim_start_matches(&origin).trim_start_matches(root));
            let request =
                Request::of(&request.method, &path, &request.raw_query, request.headers.clone(), request.body.clone());
            let call = Call { request: &request, in_batch: true, ..*self };
            let reply = call.conclude(call.answer(database));
            let location = reply.headers.iter().find(|(name, _)| name == "location");
            created.extend(id.as_ref().zip(location).map(|(id, (_, location))| (format!("${id}"), location.clone())));
            let answer = answer_part(id.as_deref(), &reply);
            if !(200..300).contains(&reply.status) {
                return Err(answer);
            }
            answers.push(answer);
        }
        Ok(answers)
    }
}
