//! How one entity's records are addressed, looked up and spelled, as its `$metadata` says.

use erpsync_core::source_time::SourceTime;
use jiff::civil::date;
use jiff::tz::Offset;
use percent_encoding::percent_decode_str;
use serde_json::{Number, Value};

use crate::odata::Service;
use crate::odata::edm::{EdmType, Version};
use crate::odata::metadata::Metadata;
use crate::{Fault, Key, RemoteError, Result, json, refused, urls};

pub(super) struct Schema<'a> {
    service: &'a Service,
    metadata: Option<&'a Metadata>,
    entity: &'a str,
    pub(super) version: Version,
    pub(super) key: Vec<String>,
}

impl<'a> Schema<'a> {
    pub(super) async fn of(service: &'a Service, entity: &'a str) -> Result<Self> {
        Self::with(service, service.metadata().await?, entity)
    }

    pub(super) fn with(service: &'a Service, metadata: Option<&'a Metadata>, entity: &'a str) -> Result<Self> {
        let capabilities = service.capabilities;
        // A new table can be missing from `$metadata` for a long time.
        if let (Some(version), Some((key, _))) = (capabilities.version, service.dialect.key(entity)) {
            return Ok(Self { service, metadata, entity, version, key: key.iter().map(|it| it.to_string()).collect() });
        }
        let metadata = metadata.ok_or_else(|| {
            refused(format!(
                "the service gives no `$metadata`, so the key of `{entity}` is unknown; \
                 write to it with `find`, `create` and `update` instead of `entity`"
            ))
        })?;
        let key = metadata.key(entity).map(<[String]>::to_vec);
        let key = key.ok_or_else(|| refused(format!("the service's `$metadata` has no entity set `{entity}`")))?;
        let version = capabilities.version.unwrap_or(metadata.version);
        Ok(Self { service, metadata: Some(metadata), entity, version, key })
    }

    /// The key's fields, unless their names are only a guess.
    pub(super) fn named_key(&self) -> Option<&[String]> {
        self.service.dialect.is_key_name_certain(self.entity).then_some(&self.key[..])
    }

    pub(super) fn declares(&self, field: &str) -> bool {
        self.declared(field).is_some()
    }

    fn declared(&self, field: &str) -> Option<EdmType> {
        self.service.declared(self.metadata, self.entity, field).map(|(edm_type, _)| edm_type)
    }

    /// Before v4, a service may refuse `If-Match` for a type that has no ETag.
    pub(super) fn takes_if_match(&self) -> bool {
        self.version == Version::V4 || self.metadata.is_some_and(|metadata| metadata.declares_etag(self.entity))
    }

    /// The encoded path of the entity set.
    pub(super) fn collection(&self) -> String {
        urls::encode_path(&self.service.dialect.path(self.entity.trim_matches('/')))
    }

    /// The encoded path of one record. An id that does not fit the key addresses none.
    pub(super) fn address(&self, id: &Value) -> Result<String> {
        let parts = self.parts(id)?;
        let term = |(field, part): (&String, String)| {
            let literal = match id {
                Value::Number(_) if self.named_key().is_none() => part,
                _ => urls::encode(&self.literal(field, &part.into())).replace("%27", "'"),
            };
            if self.key.len() == 1 { literal } else { format!("{}={literal}", urls::encode(field)) }
        };
        Ok(format!("{}({})", self.collection(), self.key.iter().zip(parts).map(term).collect::<Vec<_>>().join(",")))
    }

    /// The condition that only the record with this id meets.
    pub(super) fn has_id(&self, id: &Value) -> Result<String> {
        self.filter(&self.key, &self.key.iter().cloned().zip(self.parts(id)?).collect())
    }

    fn parts(&self, id: &Value) -> Result<Vec<String>> {
        let parts = Key::new(json::plain(id)).parts(self.key.len());
        if parts.len() != self.key.len() {
            let message = format!("{id} is no id of `{}`, which is written `{}`", self.entity, self.key.join("|"));
            return Err(RemoteError::new(Fault::NotFound, message));
        }
        Ok(parts)
    }

    /// The same however the service spells the key. A composite key is joined as a source's is.
    pub(super) fn id_of(&self, record: &Value) -> Option<Value> {
        let address = record["__metadata"]["uri"].as_str().filter(|_| self.named_key().is_none());
        address.and_then(|address| self.id_in_url(address)).or_else(|| self.id_in_fields(record))
    }

    fn id_in_fields(&self, record: &Value) -> Option<Value> {
        let part = |field: &String| {
            let value = record.get(field).filter(|value| !value.is_null())?;
            let text = json::plain(value);
            let part = match (self.type_of(field, value), SourceTime::parse(&text)) {
                (EdmType::Number(_), _) => text.parse::<Number>().ok()?.into(),
                (EdmType::Guid, _) if !EdmType::Guid.admits(&text) => value.clone(),
                (EdmType::Guid, _) => text.to_ascii_lowercase().into(),
                (EdmType::DateTime, Some(timestamp)) => timestamp.wall_clock.to_string().into(),
                (EdmType::DateTimeOffset, Some(time)) => format!("{}Z", time.wall_clock_at(Offset::UTC)).into(),
                _ => Value::from(text),
            };
            Some((field.clone(), part))
        };
        let parts: Value = self.key.iter().map(part).collect::<Option<_>>()?;
        let key = Key::of_row(&self.key, &parts).ok()?;
        Some(if let [only] = &self.key[..] { parts[only].clone() } else { key.as_str().into() })
    }

    /// The id in a URL such as `…/Lines(Order='A',Line=2L)`, if that is of this entity set.
    pub(super) fn id_in_url(&self, url: &str) -> Option<Value> {
        let url = percent_decode_str(url).decode_utf8().ok()?;
        let opening = format!("/{}(", self.entity.trim_end_matches('/').rsplit('/').next()?);
        let url = format!("/{url}");
        let mut quoted = false;
        let start = url.to_ascii_lowercase().find(&opening.to_ascii_lowercase())? + opening.len();
        let terms = url[start..].split_inclusive(|character| {
            quoted ^= character == '\'';
            !quoted && matches!(character, ',' | ')')
        });
        let field = |term: &str| {
            let term = term.strip_suffix([',', ')'])?;
            let named = term.split_once('=').filter(|(name, _)| !name.contains('\''));
            let (name, literal) = named.unwrap_or((&self.key[0], term));
            let text = match (literal.split_once('\''), self.type_of(name, &Value::Null)) {
                (Some((_, inner)), _) => inner.strip_suffix('\'')?.replace("''", "'"),
                (None, EdmType::Number(_)) => literal.trim_end_matches(char::is_alphabetic).to_owned(),
                (None, _) if self.named_key().is_none() => {
                    return Some((name.to_owned(), literal.trim_end_matches('L').parse::<Number>().ok()?.into()));
                }
                (None, _) => literal.to_owned(),
            };
            Some((name.to_owned(), Value::from(text)))
        };
        self.id_in_fields(&terms.take(self.key.len()).map(field).collect::<Option<Value>>()?)
    }

    /// Without any value, it would match every record that lacks those fields.
    pub(super) fn filter(&self, fields: &[String], payload: &Value) -> Result<String> {
        if let Some(field) = fields.iter().find(|field| payload[field].is_array() || payload[field].is_object()) {
            return Err(refused(format!("the `match` field `{field}` holds a list or an object")));
        }
        if fields.iter().all(|field| payload[field].is_null() || payload[field] == "") {
            return Err(refused(format!("not looked up, since `match` ({}) is null or empty", fields.join(", "))));
        }
        let term = |field: &String| format!("{field} eq {}", self.literal(field, &payload[field]));
        Ok(fields.iter().map(term).collect::<Vec<_>>().join(" and "))
    }

    /// Whether a service can have taken the two for equal. Many ignore letter case and padding.
    pub(super) fn agrees(&self, field: &str, wanted: &Value, held: &Value) -> bool {
        let edm_type = self.type_of(field, wanted);
        let comparable = |value: &Value| {
            let text = if value.is_null() { String::new() } else { json::plain(value).trim().to_lowercase() };
            match edm_type {
                EdmType::Number(_) if text.contains('e') => text.parse().map_or(text, |float: f64| float.to_string()),
                EdmType::Number(_) if text.contains('.') => text.trim_end_matches('0').trim_end_matches('.').into(),
                EdmType::Date | EdmType::QuotedDate | EdmType::DateTime | EdmType::DateTimeOffset => {
                    self.literal(field, value)
                }
                // These have too many spellings to tell.
                EdmType::TimeOfDay | EdmType::Prefixed(_) => String::new(),
                _ => text,
            }
        };
        comparable(wanted) == comparable(held)
    }

    /// The payload with its top-level numbers and dates in the version's JSON form. No digit changes.
    pub(super) fn body(&self, payload: &Value, with_key: bool) -> Result<Value> {
        let fields = payload.as_object().ok_or_else(|| refused("the payload of an `entity` must be an object"))?;
        let spell = |(field, value): (&String, &Value)| {
            let respelled = match (self.declared(field), self.version, value) {
                (Some(EdmType::Number("L" | "M")), Version::V2, _) => value.as_number().map(|n| n.as_str().into()),
                (Some(EdmType::Number(_)), _, Value::String(text)) => text.parse::<Number>().ok().map(Value::from),
                (Some(edm_type), _, Value::String(text)) if self.metadata.is_some_and(|it| it.has_epoch_dates) => {
                    epoch_date(&edm_type, text).map(Value::from)
                }
                _ => None,
            };
            (field.clone(), respelled.unwrap_or_else(|| value.clone()))
        };
        Ok(fields.iter().filter(|(field, _)| with_key || !self.key.contains(field)).map(spell).collect())
    }

    fn literal(&self, field: &str, value: &Value) -> String {
        if value.is_null() {
            return "null".into();
        }
        self.type_of(field, value).literal(&json::plain(value), self.version)
    }

    /// An open type has fields that the metadata lacks.
    fn type_of(&self, field: &str, value: &Value) -> EdmType {
        self.declared(field)
            .unwrap_or_else(|| self.service.dialect.literal_type(EdmType::of_value(value, self.version)))
    }
}

/// `None` for what is no ISO date, or is finer than the milliseconds that this form holds.
fn epoch_date(edm_type: &EdmType, text: &str) -> Option<String> {
    let timestamp = SourceTime::parse(text).filter(|_| !text.starts_with('/'))?;
    let (time, suffix) = match edm_type {
        EdmType::DateTime => (timestamp.wall_clock, ""),
        EdmType::DateTimeOffset => (timestamp.wall_clock_at(Offset::UTC), "+0000"),
        _ => return None,
    };
    let milliseconds = time.duration_since(date(1970, 1, 1).at(0, 0, 0, 0)).as_millis();
    (time.subsec_nanosecond() % 1_000_000 == 0).then(|| format!("/Date({milliseconds}{suffix})/"))
}
