//! `$metadata`.

use std::collections::BTreeMap;

use super::field::{Field, Kind, encode_member};
use super::{COMPANIES, SETS, Set};

pub(super) fn sets() -> impl Iterator<Item = &'static Set> {
    [&COMPANIES].into_iter().chain(&SETS)
}

pub(super) fn document() -> String {
    let enums = sets().flat_map(Set::fields).filter_map(|field| match field.kind {
        Kind::Enum(name, members) => Some((name, members)),
        _ => None,
    });
    let enums: String = enums.collect::<BTreeMap<_, _>>().into_iter().map(enum_type).collect();
    let types: String = sets().map(entity_type).collect();
    let entity_set = |set: &Set| format!(r#"<EntitySet Name="{}" EntityType="Microsoft.NAV.{}"/>"#, set.name, set.kind);
    let sets: String = sets().map(entity_set).collect();
    format!(
        r#"<?xml version="1.0" encoding="utf-8"?>
<edmx:Edmx Version="4.0" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx"><edmx:DataServices>
<Schema Namespace="Microsoft.NAV" xmlns="http://docs.oasis-open.org/odata/ns/edm">
{types}{enums}<EntityContainer Name="NAV">{sets}</EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>"#
    )
}

fn enum_type((name, members): (&str, &[&str])) -> String {
    let member = |(value, name): (usize, &&str)| format!(r#"<Member Name="{}" Value="{value}"/>"#, encode_member(name));
    format!("<EnumType Name=\"{name}\">{}</EnumType>\n", members.iter().enumerate().map(member).collect::<String>())
}

fn entity_type(set: &Set) -> String {
    let link = |name: &str, kind: String| {
        format!(r#"<NavigationProperty Name="{name}" Type="{kind}" ContainsTarget="true"/>"#)
    };
    let owned: Vec<_> = if set.name == COMPANIES.name { SETS.iter().collect() } else { set.children().collect() };
    let owned = owned.iter().map(|child| link(child.name, format!("Collection(Microsoft.NAV.{})", child.kind)));
    let referred = set.references.iter().map(|it| it.target().kind).map(|it| link(it, format!("Microsoft.NAV.{it}")));
    let members: String = set.fields().map(property).chain(owned).chain(referred).collect();
    format!("<EntityType Name=\"{}\"><Key><PropertyRef Name=\"id\"/></Key>{members}</EntityType>\n", set.kind)
}

fn property(field: &Field) -> String {
    let facets = match field.kind {
        Kind::Text(most) | Kind::Code(most) => format!(r#" MaxLength="{most}""#),
        Kind::Decimal => r#" Scale="Variable""#.to_owned(),
        _ if field.name == "id" => r#" Nullable="false""#.to_owned(),
        _ => String::new(),
    };
    let kind = match field.kind {
        Kind::Enum(name, _) => format!("Microsoft.NAV.{name}"),
        _ => format!("Edm.{:?}", field.edm()),
    };
    format!(r#"<Property Name="{}" Type="{kind}"{facets}/>"#, field.name)
}
