//! `$metadata`, and the Atom documents of v2.

use serde_json::Value;

use super::{Call, Etags, Version};
use crate::{Entity, plain_text};

const DECLARATION: &str = r#"<?xml version="1.0" encoding="utf-8"?>"#;
const ATOM: &str = "http://www.w3.org/2005/Atom";
const DATA: &str = "http://schemas.microsoft.com/ado/2007/08/dataservices";

pub(super) fn metadata(call: &Call) -> String {
    let (company, version) = (call.company, call.version);
    let types: String = company.values().map(|table| entity_type(table.entity(), call)).collect();
    let set = |name| format!(r#"<EntitySet Name="{name}" EntityType="Sandbox.{name}Type"/>"#);
    let sets: String = company.keys().map(set).collect();
    let (edmx, services, edm, container) = match version {
        Version::V4 => (
            r#"Version="4.0" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx""#,
            String::new(),
            "http://docs.oasis-open.org/odata/ns/edm",
            "",
        ),
        Version::V2 => (
            r#"Version="1.0" xmlns:edmx="http://schemas.microsoft.com/ado/2007/06/edmx""#,
            format!(r#" xmlns:m="{DATA}/metadata" m:DataServiceVersion="2.0""#),
            "http://schemas.microsoft.com/ado/2008/09/edm",
            r#" m:IsDefaultEntityContainer="true""#,
        ),
    };
    format!(
        r#"{DECLARATION}
<edmx:Edmx {edmx}><edmx:DataServices{services}><Schema Namespace="Sandbox" xmlns="{edm}">
{types}<EntityContainer Name="Container"{container}>{sets}</EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>"#
    )
}

fn entity_type(entity: &Entity, call: &Call) -> String {
    let declares_etag = call.version == Version::V2 && call.options.etags != Etags::Optional;
    let (mut key, mut properties) = (String::new(), String::new());
    for (position, (name, kind)) in entity.fields.iter().enumerate() {
        let (nullable, kind) = (entity.is_nullable(position), call.version.type_name(*kind));
        let mode = if declares_etag && position >= entity.key_len { r#" ConcurrencyMode="Fixed""# } else { "" };
        if position < entity.key_len {
            key += &format!(r#"<PropertyRef Name="{name}"/>"#);
        }
        properties += &format!(r#"<Property Name="{name}" Type="{kind}" Nullable="{nullable}"{mode}/>"#);
    }
    format!("<EntityType Name=\"{}Type\"><Key>{key}</Key>{properties}</EntityType>\n", entity.name)
}

pub(super) fn service(call: &Call) -> String {
    let collection = |name| format!(r#"<collection href="{name}"><atom:title>{name}</atom:title></collection>"#);
    let collections: String = call.company.keys().map(collection).collect();
    let namespaces = format!(r#"xmlns="http://www.w3.org/2007/app" xmlns:atom="{ATOM}""#);
    format!("{DECLARATION}<service {namespaces}><workspace>{collections}</workspace></service>")
}

pub(crate) fn feed(name: &str, entries: &[String], next: Option<String>) -> String {
    let next = next.map(|link| format!(r#"<link rel="next" href="{}"/>"#, escape(&link))).unwrap_or_default();
    format!(r#"{DECLARATION}<feed xmlns="{ATOM}"><title>{name}</title>{}{next}</feed>"#, entries.concat())
}

pub(crate) fn entry(uri: &str, row: &Value) -> String {
    let property = |(name, value): (&String, &Value)| match value {
        Value::Null => format!(r#"<d:{name} m:null="true"/>"#),
        _ => format!("<d:{name}>{}</d:{name}>", escape(&plain_text(value))),
    };
    let properties: String = row.as_object().into_iter().flatten().map(property).collect();
    let content = format!(r#"<content type="application/xml"><m:properties>{properties}</m:properties></content>"#);
    let id = escape(uri);
    format!(r#"<entry xmlns="{ATOM}" xmlns:d="{DATA}" xmlns:m="{DATA}/metadata"><id>{id}</id>{content}</entry>"#)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}
