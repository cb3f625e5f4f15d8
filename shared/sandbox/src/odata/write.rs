//! Creates, updates and deletes.

use serde_json::{Value, json};

use super::{Call, Etags, Version, literal};
use crate::{Entity, Reply, Row, Scalar, Table, Type, plain_text};

impl Call<'_> {
    pub(super) fn create(&self, table: &Table) -> Result<Reply, String> {
        let entity = table.entity();
        let mut row = self.fields(entity)?;
        if entity.generates_key {
            let (name, kind) = &entity.fields[0];
            row[name] = table.next_key(*kind);
        }
        require(entity, &row)?;
        let key: Vec<_> = (0..entity.key_len).map(|field| entity.scalar(&row, field)).collect();
        if table.find(key.clone()).is_some() {
            return Ok(self.error(409, &format!("{} has an entity with this key already", entity.name)));
        }
        let url = self.url_of(entity, &row);
        table.put(row);
        let reply = match table.find(key).filter(|_| self.returns_entity(true)) {
            Some(row) => Reply { status: 201, ..self.entity_reply(entity, &row) },
            None if self.version == Version::V4 => Reply::empty(204).header("odata-entityid", &url),
            None => Reply::empty(204),
        };
        Ok(reply.header("location", url))
    }

    /// `PATCH`, `MERGE` or `DELETE`.
    pub(super) fn change(&self, table: &Table, key: Vec<Scalar>) -> Result<Reply, String> {
        let entity = table.entity();
        let Some(old) = table.find(key.clone()) else { return Ok(self.no_such_key(entity)) };
        if let Some(refusal) = self.failed_precondition(&old) {
            return Ok(refusal);
        }
        if self.request.method == "DELETE" {
            table.remove(&old);
            return Ok(Reply::empty(204));
        }
        let mut row = old.value();
        for (name, value) in self.fields(entity)?.as_object().into_iter().flatten() {
            if entity.position(name)? >= entity.key_len {
                row[name] = value.clone();
            }
        }
        require(entity, &row)?;
        table.put(row);
        let row = table.find(key).filter(|_| self.returns_entity(false));
        Ok(row.map_or(Reply::empty(204), |row| self.entity_reply(entity, &row)))
    }

    pub(super) fn url_of(&self, entity: &Entity, row: &Value) -> String {
        let part = |field: usize| {
            let literal = literal::write(&entity.scalar(row, field), entity.fields[field].1, self.version);
            if entity.key_len == 1 { literal } else { format!("{}={literal}", entity.fields[field].0) }
        };
        format!("{}/{}({})", self.root, entity.name, (0..entity.key_len).map(part).collect::<Vec<_>>().join(","))
    }

    fn entity_reply(&self, entity: &Entity, row: &Row) -> Reply {
        self.single(entity, self.row(entity, row, None)).header("etag", self.etag(row))
    }

    fn returns_entity(&self, by_default: bool) -> bool {
        let prefers = |preference| self.version == Version::V4 && self.prefers(preference);
        !self.options.no_content && (prefers("return=representation") || (by_default && !prefers("return=minimal")))
    }

    fn failed_precondition(&self, row: &Row) -> Option<Reply> {
        match (self.request.header("if-match"), self.options.etags) {
            (None, Etags::Optional) => None,
            (None, _) => Some(self.error(428, "The request needs an If-Match header")),
            (Some(_), Etags::Optional) if self.version == Version::V2 => {
                Some(self.error(400, "If-Match is not allowed for a type without concurrency properties"))
            }
            (Some("*"), Etags::Optional | Etags::Required) => None,
            (Some(tag), _) => (tag != self.etag(row)).then(|| self.error(412, "If-Match is not the entity's ETag")),
        }
    }

    /// The body's properties, as a table stores them.
    fn fields(&self, entity: &Entity) -> Result<Value, String> {
        let is_json = self.request.header("content-type").is_some_and(|it| it.starts_with("application/json"));
        let Some(Value::Object(members)) = self.request.json().filter(|_| is_json) else {
            return Err("The body must be an object in application/json".into());
        };
        let mut row = json!({});
        for (name, value) in members.iter().filter(|(name, _)| !name.contains('@') && *name != "__metadata") {
            let kind = entity.fields[entity.position(name)?].1;
            let misfit = || format!("{value} is no {}, which '{name}' must be", self.version.type_name(kind));
            row[name] = self.stored(value, kind, entity).ok_or_else(misfit)?;
        }
        Ok(row)
    }

    /// v2 has long numbers as text and dates as `/Date(ms)/`. v4 has neither.
    fn stored(&self, value: &Value, kind: Type, entity: &Entity) -> Option<Value> {
        let (text, is_v2) = (plain_text(value), self.version == Version::V2);
        let fits = match kind {
            _ if value.is_null() => return Some(Value::Null),
            Type::Int32 => value.is_number() && text.parse::<i32>().is_ok(),
            Type::Int64 => value.is_string() == is_v2 && text.parse::<i64>().is_ok(),
            Type::Decimal => value.is_string() == is_v2,
            Type::Boolean => value.is_boolean(),
            Type::String | Type::Guid => value.is_string(),
            Type::TimeOfDay if is_v2 => return literal::time_of_day(&text).map(|time| time.to_string().into()),
            Type::DateTimeOffset | Type::DateTime | Type::Date if is_v2 => text.starts_with("/Date("),
            _ => literal::parse(&text, kind, self.version, &entity.zone).is_ok(),
        };
        match (Scalar::parse(&text, kind, &entity.zone).filter(|_| fits)?, kind) {
            (Scalar::Number(_), _) => text.parse().ok(),
            (Scalar::Moment(day), Type::Date) => Some(day.date().to_string().into()),
            _ => Some(value.clone()),
        }
    }
}

fn require(entity: &Entity, row: &Value) -> Result<(), String> {
    let needed = entity.fields.iter().enumerate().filter(|(field, _)| !entity.is_nullable(*field));
    let missing = needed.map(|(_, (name, _))| name).find(|name| row[*name].is_null());
    missing.map_or(Ok(()), |name| Err(format!("The property '{name}' must have a value")))
}
