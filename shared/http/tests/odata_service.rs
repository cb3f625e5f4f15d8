//! An OData service with the entity `Items`, which can fall short in the ways that real ones do.

use std::cmp::Ordering;

use axum::response::Response;
use serde_json::{Value, json};

use super::support::*;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum NextLinks {
    #[default]
    Never,
    Skip,
    Token,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Service {
    pub(crate) rows: Vec<Value>,
    pub(crate) cap: Option<usize>,
    pub(crate) links: NextLinks,
    pub(crate) ignores: &'static [&'static str],
    /// A request whose query holds one of these gets a 400.
    pub(crate) refuses: &'static [&'static str],
}

pub(crate) fn metadata(version: &str, key_type: &str, stamp: &str) -> String {
    format!(
        r#"<?xml version="1.0"?><edmx:Edmx Version="{version}" xmlns:edmx="e"><edmx:DataServices>
        <Schema Namespace="Erp.Model" Alias="self">
          <EntityType Name="Base"><Property Name="id" Type="{key_type}"/></EntityType>
          <EntityType Name="Item" BaseType="self.Base"><Property Name="at" {stamp}/></EntityType>
          <ComplexType Name="Other"><Property Name="at" Type="Edm.Binary"/></ComplexType>
          <EnumType Name="Colour"/><TypeDefinition Name="Ref" UnderlyingType="Edm.Guid"/>
          <EntityContainer><EntitySet Name="Items" EntityType="Erp.Model.Item"/></EntityContainer>
        </Schema></edmx:DataServices></edmx:Edmx>"#
    )
}

impl Service {
    pub(crate) fn of<T: Into<Value>>(ids: impl IntoIterator<Item = T>) -> Self {
        Self { rows: ids.into_iter().map(|id| json!({"id": id.into()})).collect(), ..Self::default() }
    }

    pub(crate) async fn start(self) -> Server {
        Server::start(move |seen| self.answer(seen)).await
    }

    pub(crate) fn answer(&self, seen: &Seen) -> Response {
        let query = percent_encoding::percent_decode_str(seen.uri.query().unwrap_or("")).decode_utf8().unwrap();
        if seen.uri.path() != "/Items" {
            return reply(404, "");
        } else if self.refuses.iter().any(|refused| query.contains(refused)) {
            return reply(400, json!({"error": {"message": "Not supported"}}));
        }
        let option = |name| seen.param(name).filter(|_| !self.ignores.contains(&name));
        let number = |name| option(name).map(|text| text.trim_start_matches('t').parse::<usize>().unwrap());
        let filter = option("$filter").map(|filter| tokens(&filter));
        let mut rows: Vec<_> =
            self.rows.iter().filter(|row| filter.as_ref().is_none_or(|filter| any(&mut &filter[..], row))).collect();
        for term in option("$orderby").iter().flat_map(|order| order.rsplit(',')) {
            let field = term.trim_end_matches(" desc");
            rows.sort_by(
                |a, b| if field == term { compare(&a[field], &b[field]) } else { compare(&b[field], &a[field]) },
            );
        }
        let skip = number("$skiptoken").or(number("$skip")).unwrap_or(0);
        let rows: Vec<_> = rows.into_iter().skip(skip).take(number("$top").unwrap_or(usize::MAX)).collect();
        let page = &rows[..rows.len().min(self.cap.unwrap_or(usize::MAX))];
        let mut body = json!({"value": page});
        if page.len() < rows.len() && self.links != NextLinks::Never {
            let paging = |pair: &&str| pair.starts_with("$skip") || pair.starts_with("$top");
            let mut pairs: Vec<_> =
                seen.uri.query().unwrap_or("").split('&').filter(|pair| !paging(pair)).map(String::from).collect();
            pairs.extend(number("$top").map(|top| format!("$top={}", top - page.len())));
            pairs.push(format!(
                "{}{}",
                if self.links == NextLinks::Skip { "$skip=" } else { "$skiptoken=t" },
                skip + page.len()
            ));
            body["@odata.nextLink"] = format!("Items?{}", pairs.join("&")).into();
        }
        reply(200, body)
    }
}

/// Text sorts without regard to case, so the service's order is not the order of bytes.
fn compare(a: &Value, b: &Value) -> Ordering {
    a.as_i64().cmp(&b.as_i64()).then(a.as_str().map(str::to_lowercase).cmp(&b.as_str().map(str::to_lowercase)))
}

fn tokens(filter: &str) -> Vec<String> {
    let mut tokens = vec![String::new()];
    let mut quoted = false;
    for character in filter.chars() {
        quoted ^= character == '\'';
        match character {
            ' ' | '(' | ')' if !quoted => tokens.extend([character.into(), String::new()]),
            _ => tokens.last_mut().unwrap().push(character),
        }
    }
    tokens.retain(|token| !token.trim().is_empty());
    tokens
}

fn take(tokens: &mut &[String], wanted: &str) -> bool {
    tokens.first().is_some_and(|first| first == wanted) && tokens.split_off_first().is_some()
}

fn any(tokens: &mut &[String], row: &Value) -> bool {
    all(tokens, row) | (take(tokens, "or") && any(tokens, row))
}

fn all(tokens: &mut &[String], row: &Value) -> bool {
    let holds = if take(tokens, "(") { any(tokens, row) & take(tokens, ")") } else { comparison(tokens, row) };
    holds & (!take(tokens, "and") || all(tokens, row))
}

fn comparison(tokens: &mut &[String], row: &Value) -> bool {
    let [field, operator, literal] = tokens.split_off(..3).unwrap() else { unreachable!() };
    let value = match literal.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(text) => text.replace("''", "'").into(),
        None => literal.parse().unwrap(),
    };
    let order = compare(&row[field], &value);
    match operator.as_str() {
        "eq" => order.is_eq(),
        "ne" => order.is_ne(),
        "ge" => order.is_ge(),
        "gt" => order.is_gt(),
        other => panic!("no operator {other}"),
    }
}
