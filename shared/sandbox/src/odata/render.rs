//! Rows and pages in each OData version's format.

use serde_json::{Value, json};

use super::{Call, LinkMember, Version, xml};
use crate::{Entity, Reply, Row, Scalar, Type, epoch_text, plain_text};

impl Call<'_> {
    pub(super) fn etag(&self, row: &Row) -> String {
        format!("W/\"{}-{}\"", self.options.etag_generation, row.revision)
    }

    pub(super) fn row(&self, entity: &Entity, row: &Row, select: Option<&[&str]>) -> String {
        let etag = self.etag(row);
        if self.version == Version::V4 {
            let selected = select.map(|_| project(row.value(), select).to_string());
            return prepend("@odata.etag", &etag.into(), selected.as_deref().unwrap_or(&row.json));
        }
        let value = row.value();
        let uri = self.url_of(entity, &value);
        let mut value = project(value, select);
        if self.wants_atom() {
            return xml::entry(&uri, &value);
        }
        for (name, kind) in &entity.fields {
            if let Some(field) = value.get_mut(name).filter(|field| !field.is_null()) {
                respell_for_v2(field, *kind, entity);
            }
        }
        let metadata = json!({"uri": uri, "type": format!("Sandbox.{}Type", entity.name), "etag": etag});
        prepend("__metadata", &metadata, &value.to_string())
    }

    pub(super) fn single(&self, entity: &Entity, row: String) -> Reply {
        let context = format!("{}/$metadata#{}/$entity", self.root, entity.name);
        match self.version {
            Version::V4 => Reply::json(200, prepend("@odata.context", &context.into(), &row)),
            Version::V2 if self.wants_atom() => Reply::new(200, "application/atom+xml;type=entry", row),
            Version::V2 => Reply::json(200, format!(r#"{{"d":{row}}}"#)),
        }
    }

    pub(super) fn page(&self, entity: &Entity, rows: &[String], count: Option<usize>, next: Option<String>) -> Reply {
        if self.wants_atom() {
            return Reply::new(200, "application/atom+xml;type=feed", xml::feed(&entity.name, rows, next));
        }
        let member = match (self.version, self.options.link_member) {
            (Version::V2, _) => "__next",
            (Version::V4, LinkMember::Annotation) => "@odata.nextLink",
            (Version::V4, LinkMember::Bare) => "odata.nextLink",
        };
        let next = next.map(|link| format!(r#","{member}":{}"#, Value::from(link))).unwrap_or_default();
        let rows = rows.join(",");
        let body = match self.version {
            Version::V4 => {
                let context = Value::from(format!("{}/$metadata#{}", self.root, entity.name));
                let count = count.map(|count| format!(r#""@odata.count":{count},"#)).unwrap_or_default();
                format!(r#"{{"@odata.context":{context},{count}"value":[{rows}]{next}}}"#)
            }
            Version::V2 => {
                let count = count.map(|count| format!(r#""__count":"{count}","#)).unwrap_or_default();
                format!(r#"{{"d":{{{count}"results":[{rows}]{next}}}}}"#)
            }
        };
        Reply::new(200, "application/json", body)
    }

    pub(super) fn service_document(&self) -> Reply {
        let names = self.company.keys();
        match self.version {
            Version::V4 => {
                let sets: Vec<_> = names.map(|name| json!({"name": name, "kind": "EntitySet", "url": name})).collect();
                Reply::json(200, json!({"@odata.context": format!("{}/$metadata", self.root), "value": sets}))
            }
            Version::V2 if self.wants_atom() => Reply::new(200, "application/atomsvc+xml", xml::service(self)),
            Version::V2 => Reply::json(200, json!({"d": {"EntitySets": names.collect::<Vec<_>>()}})),
        }
    }

    pub(super) fn error(&self, status: u16, message: &str) -> Reply {
        match self.version {
            Version::V4 => Reply::error(status, message),
            Version::V2 => {
                let message = json!({"lang": "en-US", "value": message});
                Reply::json(status, json!({"error": {"code": status.to_string(), "message": message}}))
            }
        }
    }

    pub(super) fn no_such_key(&self, entity: &Entity) -> Reply {
        self.error(404, &format!("{} has no entity with this key", entity.name))
    }

    fn wants_atom(&self) -> bool {
        let format = self.request.param("$format").or(self.request.header("accept"));
        self.version == Version::V2 && !format.is_some_and(|format| format.contains("json"))
    }
}

/// Puts a member at the front of a serialized object, without parsing it.
fn prepend(name: &str, value: &Value, object: &str) -> String {
    let comma = if object == "{}" { "" } else { "," };
    format!(r#"{{"{name}":{value}{comma}{}"#, &object[1..])
}

fn project(mut row: Value, select: Option<&[&str]>) -> Value {
    if let (Some(fields), Some(select)) = (row.as_object_mut(), select) {
        fields.retain(|name, _| select.contains(&name.as_str()));
    }
    row
}

fn respell_for_v2(field: &mut Value, kind: Type, entity: &Entity) {
    match kind {
        Type::Int64 | Type::Decimal => *field = plain_text(field).into(),
        Type::Date | Type::TimeOfDay => match Scalar::of_json(field, kind, &entity.zone) {
            Scalar::Moment(day) => *field = epoch_text(day).into(),
            Scalar::Time(time) => *field = time.strftime("PT%HH%MM%SS").to_string().into(),
            _ => {}
        },
        _ => {}
    }
}
