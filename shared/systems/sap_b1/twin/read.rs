//! Collections and single records.

use std::cmp::Ordering;

use serde_json::{Map, Value, json};

use super::filter::Filter;
use super::{Answer, Call, Field, Kind, Refusal, Set, SetSchema, Version, etag, scalar};
use crate::{Reply, Scalar};

const OPTIONS: [&str; 8] = ["$filter", "$select", "$orderby", "$top", "$skip", "$count", "$inlinecount", "$format"];

impl Call<'_> {
    pub(super) fn entity(&self, status: u16, shape: &SetSchema, row: &Value) -> Answer {
        let mut body = self.context(&format!("{}/$entity", shape.set));
        body.extend(self.render(shape, &self.selection(shape)?, row));
        let reply = Reply::json(status, Value::Object(body)).rows(1);
        Ok(row.get("DataVersion").into_iter().fold(reply, |reply, version| reply.header("etag", etag(version))))
    }

    pub(super) fn list(&self, set: &Set, only_count: bool) -> Answer {
        let (request, selection) = (self.request, self.selection(&set.shape)?);
        let matches = || self.matches(set).map_err(Refusal::query);
        if only_count {
            return Ok(Reply::new(200, "text/plain", matches()?.count().to_string()));
        }
        let top = request.whole_number("$top").map_err(Refusal::query)?;
        let skip = request.whole_number("$skip").map_err(Refusal::query)?.unwrap_or(0);
        let preferred = request.header("prefer").into_iter().flat_map(|it| it.split([',', ';']));
        let preferred = preferred.filter_map(|it| it.trim().strip_prefix("odata.maxpagesize=")?.parse().ok()).next();
        let asked = request.header("b1s-pagesize").and_then(|size| size.parse().ok()).or(preferred);
        let size = Some(asked.unwrap_or(self.options.page_size)).filter(|&size| size > 0).unwrap_or(usize::MAX);
        let size = size.min(self.options.page_cap);
        let limit = if self.faults.empty { 0 } else { size.min(top.unwrap_or(usize::MAX)) };
        let page = matches()?.skip(skip).take(limit).map(|row| self.render(&set.shape, &selection, row).into());
        let page: Vec<Value> = page.collect();
        let (rows, mut body) = (page.len(), self.context(&set.shape.set));
        if request.param("$count") == Some("true") || request.param("$inlinecount") == Some("allpages") {
            body.insert(self.version.annotation("count"), matches()?.count().into());
        }
        body.insert("value".into(), page.into());
        let changes = (rows == size && top.is_none_or(|top| top > size))
            .then(|| [("$top", top.map(|top| (top - size).to_string())), ("$skip", Some((skip + size).to_string()))]);
        if let Some(link) = self.faults.next_link(request, self.options.link_form, changes.as_ref().map(|it| &it[..])) {
            let link = if self.options.stray_ampersand { link.replacen('?', "?&", 1) } else { link };
            body.insert(self.version.annotation("nextLink"), link.into());
        }
        let reply = Reply::json(200, Value::Object(body)).rows(rows);
        let applied = preferred.map(|asked: usize| format!("odata.maxpagesize={}", asked.min(size)));
        Ok(applied.into_iter().fold(reply, |reply, applied| reply.header("preference-applied", applied)))
    }

    /// What `$orderby` leaves open comes by descending key.
    fn matches<'a>(&'a self, set: &'a Set) -> Result<Box<dyn Iterator<Item = &'a Value> + 'a>, String> {
        let (shape, ignores_case) = (&*set.shape, self.flag("b1s-caseinsensitive"));
        let filter = self.request.param("$filter").map(|text| Filter::parse(text, shape, ignores_case));
        let filter = filter.unwrap_or(Ok(Filter::All(Vec::new())))?;
        let criterion = |text: &str| match text.split_whitespace().collect::<Vec<_>>()[..] {
            [name] | [name, "asc"] => Ok((shape.field(name)?.name.as_str(), false)),
            [name, "desc"] => Ok((shape.field(name)?.name.as_str(), true)),
            _ => Err(format!("Invalid $orderby '{text}'")),
        };
        let order = self.request.param("$orderby").into_iter().flat_map(|text| text.split(',')).map(criterion);
        let order = order.collect::<Result<Vec<_>, String>>()?;
        let floor = if ignores_case { Scalar::Null } else { filter.floor(&shape.fields[0].name) };
        let rows = set.rows.range(vec![floor]..).map(|(_, row)| &**row);
        let rows = rows.filter(move |row| filter.holds(row, ignores_case));
        if order.iter().copied().eq(shape.key().iter().map(|field| (field.name.as_str(), false))) {
            return Ok(Box::new(rows));
        }
        if order.is_empty() {
            return Ok(Box::new(rows.rev()));
        }
        let rank = |row: &Value| order.iter().map(|(name, _)| scalar(&row[*name])).collect::<Vec<_>>();
        let mut ranked: Vec<_> = rows.rev().map(|row| (rank(row), row)).collect();
        ranked.sort_by(|(a, _), (b, _)| {
            let steps = a.iter().zip(b).zip(&order).map(|((a, b), (_, down))| if *down { b.cmp(a) } else { a.cmp(b) });
            steps.fold(Ordering::Equal, Ordering::then)
        });
        Ok(Box::new(ranked.into_iter().map(|(_, row)| row)))
    }

    fn selection<'a>(&self, shape: &'a SetSchema) -> Result<Vec<&'a Field>, Refusal> {
        let mut names = self.request.query.iter().map(|(name, _)| name.as_str());
        if let Some(name) = names.find(|name| name.starts_with('$') && !OPTIONS.contains(name)) {
            return Err(Refusal::query(format!("Cannot apply {name} to '{}'", shape.type_name)));
        }
        match self.request.param("$select") {
            None | Some("*") => Ok(shape.fields.iter().collect()),
            Some(names) => names.split(',').map(|name| shape.field(name.trim()).map_err(Refusal::query)).collect(),
        }
    }

    fn context(&self, fragment: &str) -> Map<String, Value> {
        let url = format!("{}{}$metadata#{fragment}", self.request.origin(), self.version.root());
        Map::from_iter([(self.version.annotation("context"), url.into())])
    }

    fn render(&self, shape: &SetSchema, selection: &[&Field], row: &Value) -> Map<String, Value> {
        let mut rendered = Map::new();
        if shape.has("DataVersion") {
            let is_selected = selection.iter().any(|field| field.name == "DataVersion");
            let tag = if is_selected { etag(&row["DataVersion"]) } else { etag(&json!(1)) };
            rendered.insert(self.version.annotation("etag"), tag.into());
        }
        let long_dates = self.version == Version::V2;
        rendered.extend(selection.iter().map(|field| match (&field.kind, &row[&field.name]) {
            (Kind::Date, Value::String(date)) if long_dates => (field.name.clone(), format!("{date}T00:00:00Z").into()),
            (_, value) => (field.name.clone(), value.clone()),
        }));
        rendered
    }
}
