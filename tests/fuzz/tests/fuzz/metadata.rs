//! `$metadata`, with its tags moved about and its names crossed.

use std::collections::HashSet;

use erpsync_http::odata::Outline;
use fastrand::Rng;

use crate::mutate::{self, pick};
use crate::runner::fuzz;

pub(crate) const METADATA: &str = r#"<?xml version="1.0"?><edmx:Edmx Version="4.0" xmlns:edmx="e"><edmx:DataServices>
<Schema Namespace="Erp" Alias="self">
<EntityType Name="Base"><Key><PropertyRef Name="id"/></Key><Property Name="id" Type="Edm.Int32"/></EntityType>
<EntityType Name="Item" BaseType="self.Base"><Property Name="at" Type="self.Stamp" sap:filterable="false"/></EntityType>
<EntityType Name="Part" BaseType="Erp.Item"><Property Name="a&amp;b" Type="Collection(Erp.Place)"/></EntityType>
<ComplexType Name="Place"><Property Name="day" Type="Edm.Date" Precision="3"/></ComplexType>
<EnumType Name="Colour"/><TypeDefinition Name="Stamp" UnderlyingType="Edm.DateTimeOffset"/>
<EntityContainer Name="All"><EntitySet Name="Items" EntityType="Erp.Item"/>
<EntitySet Name="Parts" EntityType="self.Part"><Annotation Term="Org.OData.Capabilities.V1.FilterRestrictions">
<Record><PropertyValue Property="NonFilterableProperties"><Collection><PropertyPath>at</PropertyPath></Collection>
</PropertyValue></Record></Annotation></EntitySet></EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>"#;

/// Among them are those that make a type its own ancestor.
const VALUES: &[&str] =
    &["", ".", "Erp.Part", "Erp.Item", "self.Stamp", "Base", "Item", "Items", "id", "Collection(", "&#0;", "-1", "é.é"];
const PIECES: &[&str] = &["<", ">", "/", "\"", "&", "&nbsp;", "<!--", "<![CDATA[", "<!DOCTYPE a [", ":", "é", "\0"];

fn mutated(random: &mut Rng) -> String {
    let mut quoted = Vec::from_iter(METADATA.split('"'));
    for _ in 0..random.u8(..4) {
        let at = random.usize(..quoted.len() / 2) * 2 + 1;
        quoted[at] = pick(random, VALUES);
    }
    let text = quoted.join("\"");
    let mut tags = Vec::from_iter(text.split_inclusive('>'));
    for _ in 0..random.u8(..3) {
        let (from, to) = (random.usize(..tags.len()), random.usize(..tags.len()));
        let tag = if random.bool() { tags.remove(from) } else { tags[from] };
        tags.insert(to, tag);
    }
    if random.u8(..4) == 0 { mutate::text(random, &tags.concat(), PIECES) } else { tags.concat() }
}

/// Each set's name, and all that is said of it.
fn sets(text: &str) -> Option<Vec<(String, String)>> {
    let sets = Outline::parse(text).ok()?.sets.into_iter().map(|set| {
        let fields = Vec::from_iter(set.fields.iter().map(|it| (&it.name, it.time, it.is_filterable)));
        assert!(fields.windows(2).all(|pair| pair[0].0 < pair[1].0), "a field comes twice or out of order");
        (set.name.clone(), format!("{:?} {fields:?} {}", set.key, set.is_listable))
    });
    Some(sets.collect())
}

#[test]
fn metadata_gives_each_set_once_ignores_comments_and_is_refused_when_cut_off() {
    fuzz(1000, &["read", "refused"], |case| {
        let text = mutated(&mut case.random);
        case.tries(&text);
        let Some(found) = sets(&text) else { return "refused" };
        assert_eq!(HashSet::<_>::from_iter(found.iter().map(|(name, _)| name)).len(), found.len());
        let commented = text.replace(">\n<E", ">\n<!-- <EntitySet Name='Decoy' EntityType='Erp.Item'/> --><E");
        assert!(text.contains("<!") || sets(&commented) == Some(found), "a comment counts");

        let cut = text.floor_char_boundary(case.random.usize(..text.find("</edmx:Edmx").unwrap_or(0).max(1)));
        case.tries(&text[..cut]);
        assert_eq!(sets(&text[..cut]), None, "a part passes for the whole");
        "read"
    });
}
