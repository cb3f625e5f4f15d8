//! Evaluates a target's `id` and `remember` on its replies.

use erpsync_config::{Reads, Scope, Template};
use serde_json::{Map, Value};

use super::request::{expressions, template};
use crate::{Opening, Outgoing, Reply, Result, TargetRecord};

/// For all of a record's values together, as JSON. They are stored in its link.
const MAX_REMEMBERED_BYTES: usize = 4096;

#[derive(Clone)]
pub(super) struct Extractor {
    written: String,
    template: Template,
    /// Each `${…}` by itself, so that a missing value is noticed although there is text around it.
    parts: Vec<(String, Template)>,
}

impl Extractor {
    pub(super) fn parse(written: &str) -> Result<Self> {
        Ok(Self { written: written.to_owned(), template: template(written)?, parts: expressions(written) })
    }

    pub(super) fn reads(&self, variable: &str) -> Reads {
        self.template.reads(variable)
    }

    pub(super) fn is_in_answer(&self) -> bool {
        self.reads("response").is_used() || self.reads("status").is_used()
    }

    pub(super) fn is_key(&self) -> bool {
        self.written.trim() == "${key}"
    }

    pub(super) fn copied_field(&self, variable: &str) -> Option<&str> {
        copied_field(&self.written, variable)
    }

    pub(super) fn row_fields(&self) -> Vec<String> {
        self.template.row_fields().into_iter().map(|field| field.name).collect()
    }

    /// An id that the record brings.
    pub(super) fn id(&self, scope: &Scope) -> Result<Value, String> {
        self.value(scope).and_then(|id| if id == "" { Err(format!("`{}` is empty", self.written)) } else { Ok(id) })
    }

    /// The id in the first of `responses` that has one.
    pub(super) fn id_in(&self, scope: &Scope, reply: &Reply, responses: &[Value]) -> Result<Value, String> {
        first_of(scope, reply, responses, |scope| self.id(scope))
    }

    fn value(&self, scope: &Scope) -> Result<Value, String> {
        let value = self.template.value(scope).map_err(|error| format!("`{}`: {error}", self.written))?;
        let is_null = |part: &Template| part.value(scope).is_ok_and(|value| value.is_null());
        match self.parts.iter().find(|(_, part)| is_null(part)) {
            Some((part, _)) => Err(format!("`{part}` is null")),
            None => Ok(value),
        }
    }
}

/// The field, if the text is just `${variable.field}`.
pub(super) fn copied_field<'a>(text: &'a str, variable: &str) -> Option<&'a str> {
    let field = text.trim().strip_prefix("${")?.strip_suffix('}')?.trim().strip_prefix(variable)?.strip_prefix('.')?;
    field.chars().all(|character| character.is_alphanumeric() || character == '_').then_some(field)
}

/// `responses` are one answer with and without its wrappers. The first one's failure is the cause.
fn first_of(
    scope: &Scope,
    reply: &Reply,
    responses: &[Value],
    read: impl Fn(&Scope) -> Result<Value, String>,
) -> Result<Value, String> {
    let status = Value::from(reply.status.as_u16());
    let read = |response| read(&scope.clone().with("status", &status).with("response", response));
    read(responses.first().unwrap_or(&Value::Null))
        .or_else(|cause| responses.iter().skip(1).find_map(|response| read(response).ok()).ok_or(cause))
}

pub struct Remember {
    values: Vec<(String, Extractor)>,
    partition: Value,
}

impl Remember {
    pub fn parse(opening: Opening) -> Result<Self> {
        let parse = |(name, written): (&String, &String)| Ok((name.clone(), Extractor::parse(written)?));
        let values = opening.target()?.remember.iter().map(parse).collect::<Result<_>>()?;
        Ok(Self { values, partition: opening.partition.into() })
    }

    pub fn reads(&self, variable: &str) -> Reads {
        self.values.iter().map(|(_, it)| it.reads(variable)).fold(Reads::Fields(Default::default()), Reads::merge)
    }

    /// The write has happened, so a value that cannot be had is left out rather than failing it.
    /// With no `responses`, nothing replaces what an earlier answer said.
    pub fn record(&self, sent: Outgoing, id: Option<Value>, reply: &Reply, responses: &[Value]) -> TargetRecord {
        let key = sent.key.as_str().into();
        let scope = Scope::new().with("payload", sent.payload).with("key", &key).with("partition", &self.partition);
        let scope = &scope.with("id", id.as_ref().or(sent.id).unwrap_or(&Value::Null));
        let (mut remembered, mut room) = (Map::new(), MAX_REMEMBERED_BYTES);
        for (name, extractor) in &self.values {
            if responses.is_empty() && extractor.reads("response").is_used() {
                continue;
            }
            let Ok(value) = first_of(scope, reply, responses, |scope| extractor.value(scope)) else { continue };
            match room.checked_sub(value.to_string().len()) {
                Some(left) => {
                    room = left;
                    remembered.insert(name.clone(), value);
                }
                None => tracing::warn!("`remember.{name}` is left out: the limit is {MAX_REMEMBERED_BYTES} bytes"),
            }
        }
        TargetRecord { id, remembered }
    }
}
