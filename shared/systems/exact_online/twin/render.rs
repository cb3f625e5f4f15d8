//! Rows, pages, errors and `$metadata` on the wire.

use serde_json::{Map, Value, json};

use super::{Call, Endpoint, ExactMaintenance, NAMESPACE};
use crate::odata::xml;
use crate::{Entity, Reply, Request, Scalar, Type, plain_text};

const JSON: &str = "application/json;charset=utf-8";
pub(super) const LINES: &str = "SalesOrderLines";

fn error_object(message: &str) -> Value {
    json!({"error": {"code": "", "message": {"lang": "", "value": message}}})
}

pub(super) fn error(status: u16, message: &str) -> Reply {
    Reply::new(status, JSON, error_object(message).to_string())
}

pub(super) fn bad_request(message: impl AsRef<str>) -> Reply {
    error(400, message.as_ref())
}

pub(super) fn not_found(segment: &str) -> Reply {
    error(404, &format!("Resource not found for the segment '{segment}'."))
}

pub(super) fn wants_json(request: &Request) -> bool {
    request.param("$format") == Some("json")
        || request.header("accept").is_some_and(|it| it.contains("application/json"))
}

/// The selected fields with `__metadata` first. An empty selection is all of them.
pub(super) fn project(root: &str, endpoint: Endpoint, entity: &Entity, row: &Value, select: &[&str]) -> Value {
    let uri = format!("{root}/{}({})", endpoint.path, key_literal(entity, row));
    let wanted = |name: &str| select.is_empty() || select.contains(&name);
    let mut shown = Map::new();
    shown.insert("__metadata".into(), json!({"uri": uri, "type": format!("{NAMESPACE}.{}", endpoint.type_name())}));
    for (name, kind) in entity.fields.iter().filter(|(name, _)| wanted(name)) {
        let value = &row[name];
        let quoted = *kind == Type::Int64 && !value.is_null();
        shown.insert(name.clone(), if quoted { plain_text(value).into() } else { value.clone() });
    }
    if endpoint.has_lines() && wanted(LINES) {
        shown.insert(LINES.into(), json!({"__deferred": {"uri": format!("{uri}/{LINES}")}}));
    }
    shown.into()
}

pub(super) fn key_literal(entity: &Entity, row: &Value) -> String {
    let (name, kind) = &entity.fields[0];
    let key = plain_text(&row[name]);
    match kind {
        Type::Guid => format!("guid'{key}'"),
        Type::Int64 => key + "L",
        _ => key,
    }
}

/// Only dates have their slashes escaped, which is how this format tells them from text.
fn json_text(value: &Value) -> String {
    let text = value.to_string();
    let mut parts = text.split(r#":"/Date("#);
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, part| done + r#":"\/Date("# + &part.replacen(r#")/""#, r#")\/""#, 1))
}

fn atom_entry(entity: &Entity, row: &Value) -> String {
    let shown = entity.fields.iter().enumerate().filter(|(_, (name, _))| row.get(name).is_some());
    let spell = |(position, (name, _)): (usize, &(String, Type))| match entity.scalar(row, position) {
        Scalar::Moment(at) => (name.clone(), at.to_string().into()),
        _ => (name.clone(), row[name].clone()),
    };
    xml::entry(&plain_text(&row["__metadata"]["uri"]), &Value::Object(shown.map(spell).collect()))
}

impl Call<'_> {
    pub(super) fn single(&self, status: u16, entity: &Entity, row: Value) -> Reply {
        if wants_json(self.request) {
            Reply::new(status, JSON, json_text(&json!({"d": row})))
        } else {
            Reply::new(status, "application/atom+xml;type=entry", atom_entry(entity, &row))
        }
    }

    pub(super) fn page(&self, entity: &Entity, mut rows: Vec<Value>, mut next: Option<String>) -> Reply {
        let count = rows.len();
        if !wants_json(self.request) {
            let entries: Vec<_> = rows.iter().map(|row| atom_entry(entity, row)).collect();
            let feed = xml::feed(self.endpoint.name(), &entries, next);
            return Reply::new(200, "application/atom+xml;type=feed", feed).rows(count);
        }
        if self.maintenance == Some(ExactMaintenance::ErrorAmidData) {
            rows.truncate(count / 2);
            rows.push(error_object("A problem has occurred. The cause of this issue will be investigated."));
            next = None;
        }
        let mut body = Value::Object(Map::new());
        if self.request.param("$top").is_some() {
            body["d"] = rows.into();
        } else {
            body["d"]["results"] = rows.into();
            next.into_iter().for_each(|link| body["d"]["__next"] = link.into());
        }
        Reply::new(200, JSON, json_text(&body)).rows(count)
    }
}

pub(super) fn metadata(request: &Request, service: &str) -> Reply {
    let endpoints: Vec<_> = Endpoint::all().filter(|endpoint| endpoint.is_in(service)).collect();
    if endpoints.is_empty() {
        return not_found(service);
    }
    if request.header("accept").is_some_and(|accept| !accept.contains("xml") && !accept.contains("*/*")) {
        return error(415, "Unsupported media type requested.");
    }
    let types: String = endpoints.iter().copied().map(entity_type).collect();
    let set =
        |it: &Endpoint| format!(r#"<EntitySet Name="{}" EntityType="{NAMESPACE}.{}"/>"#, it.name(), it.type_name());
    let sets: String = endpoints.iter().map(set).collect();
    let document = format!(
        r#"<?xml version="1.0" encoding="utf-8" standalone="yes"?>
<edmx:Edmx Version="1.0" xmlns:edmx="http://schemas.microsoft.com/ado/2007/06/edmx">
<edmx:DataServices xmlns:m="http://schemas.microsoft.com/ado/2007/08/dataservices/metadata" m:DataServiceVersion="1.0">
<Schema Namespace="{NAMESPACE}" xmlns="http://schemas.microsoft.com/ado/2008/09/edm">
{types}<EntityContainer Name="Context" m:IsDefaultEntityContainer="true">{sets}</EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>"#
    );
    Reply::new(200, "application/xml;charset=utf-8", document)
}

fn entity_type(endpoint: Endpoint) -> String {
    let entity = endpoint.resource.entity(endpoint.family());
    let key = &entity.fields[0].0;
    let property = |(name, kind): &(String, Type)| {
        let kind = if *kind == Type::Decimal { "Double".into() } else { format!("{kind:?}") };
        format!(r#"<Property Name="{name}" Type="Edm.{kind}" Nullable="{}"/>"#, name != key)
    };
    let (name, properties) = (endpoint.type_name(), entity.fields.iter().map(property).collect::<String>());
    format!("<EntityType Name=\"{name}\"><Key><PropertyRef Name=\"{key}\"/></Key>{properties}</EntityType>\n")
}
