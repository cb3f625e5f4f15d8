//! `$metadata`, which gives no lengths.

use std::collections::BTreeSet;

use super::{Database, ENUMS, Field, Kind, Version, members};

pub(super) fn xml(database: &Database, version: Version) -> String {
    let mut types = BTreeSet::new();
    let mut sets = String::new();
    for (name, written) in ENUMS {
        let member = |(value, (name, _))| format!(r#"<Member Name="{name}" Value="{value}"/>"#);
        let members: String = members(written).enumerate().map(member).collect();
        types.insert(format!(r#"<EnumType Name="{name}" UnderlyingType="Edm.Int32">{members}</EnumType>"#));
    }
    for shape in database.sets.values().map(|set| &set.shape) {
        for field in &shape.fields {
            if let Kind::Rows(name, fields) = &field.kind {
                let properties = properties(fields, 0, version);
                types.insert(format!(r#"<ComplexType Name="{name}" OpenType="true">{properties}</ComplexType>"#));
            }
        }
        let key: String = shape.key().iter().map(|field| format!(r#"<PropertyRef Name="{}"/>"#, field.name)).collect();
        let (name, properties) = (&shape.type_name, properties(&shape.fields, shape.key().len(), version));
        types.insert(format!(r#"<EntityType Name="{name}" OpenType="true"><Key>{key}</Key>{properties}</EntityType>"#));
        sets += &format!(r#"<EntitySet EntityType="SAPB1.{name}" Name="{}"/>"#, shape.set);
    }
    let (number, edmx, edm) = match version {
        Version::V1 => ("1.0", "schemas.microsoft.com/ado/2007/06/edmx", "schemas.microsoft.com/ado/2009/11/edm"),
        Version::V2 => ("4.0", "docs.oasis-open.org/odata/ns/edmx", "docs.oasis-open.org/odata/ns/edm"),
    };
    let types = Vec::from_iter(types).join("\n");
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<edmx:Edmx Version="{number}" xmlns:edmx="http://{edmx}"><edmx:DataServices>
<Schema Namespace="SAPB1" xmlns="http://{edm}">
{types}
<EntityContainer Name="ServiceLayer">{sets}</EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>"#
    )
}

fn properties(fields: &[Field], key_len: usize, version: Version) -> String {
    let property = |(position, field): (usize, &Field)| {
        let kind = match (&field.kind, version) {
            (Kind::Text(_), _) => "Edm.String".into(),
            (Kind::Int, _) => "Edm.Int32".into(),
            (Kind::Double, _) => "Edm.Double".into(),
            (Kind::Date, Version::V1) => "Edm.DateTime".into(),
            (Kind::Date, Version::V2) => "Edm.DateTimeOffset".into(),
            (Kind::Time, Version::V1) => "Edm.Time".into(),
            (Kind::Time, Version::V2) => "Edm.TimeOfDay".into(),
            (Kind::Enum(name, _), _) => format!("SAPB1.{name}"),
            (Kind::Rows(name, _), _) => format!("Collection(SAPB1.{name})"),
        };
        let nullable = if position < key_len { r#" Nullable="false""# } else { "" };
        format!(r#"<Property Name="{}"{nullable} Type="{kind}"/>"#, field.name)
    };
    fields.iter().enumerate().map(property).collect()
}
