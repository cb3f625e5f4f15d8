//! Lists and single records, as the query options shape them.

use std::cmp::Ordering;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::field::Field;
use super::filter::{Filter, outermost, sortable};
use super::{Call, Failure, LINES_NEED_ID, Outcome, Record, Set, Store, guid};
use crate::{LinkForm, Reply};

const PAGING: [&str; 6] = ["$top", "$skip", "$skiptoken", "$count", "$format", "$schemaversion"];

pub(super) struct View {
    set: &'static Set,
    filter: Filter,
    /// Fields, each with whether it descends.
    order: Vec<(&'static Field, bool)>,
    select: Option<Vec<&'static str>>,
    expand: Vec<(Link, View)>,
}

enum Link {
    Children,
    /// The field that holds the other record's id.
    Reference(&'static str),
}

impl View {
    pub(super) fn of(set: &'static Set, query: &[(String, String)]) -> Outcome<Self> {
        let options = query.iter().filter(|(name, _)| name.starts_with('$') && !PAGING.contains(&name.as_str()));
        Self::parse(set, options.map(|(name, text)| (name.as_str(), text.as_str())).collect())
    }

    fn parse(set: &'static Set, options: Vec<(&str, &str)>) -> Outcome<Self> {
        let mut view = Self { set, filter: Filter::EVERYTHING, order: Vec::new(), select: None, expand: Vec::new() };
        for (at, &(name, text)) in options.iter().enumerate() {
            let items = split(text, ',').into_iter();
            match name {
                _ if options[..at].iter().any(|(earlier, _)| *earlier == name) => {
                    return Err(Failure::bad_request(format!("The option {name} is given more than once.")));
                }
                "$filter" => view.filter = Filter::parse(text, set)?,
                "$select" if text == "*" => {}
                "$select" => {
                    let fields = items.filter(|name| navigation(set, name).is_err());
                    view.select = Some(fields.map(|name| Ok(set.field(name)?.name)).collect::<Outcome<_>>()?);
                }
                "$expand" => view.expand = items.map(|item| Self::expansion(set, item)).collect::<Outcome<_>>()?,
                "$orderby" => {
                    let order = |item: &str| match item.strip_suffix(" desc") {
                        Some(name) => Ok((set.field(name)?, true)),
                        None => Ok((set.field(item.strip_suffix(" asc").unwrap_or(item))?, false)),
                    };
                    view.order = items.map(order).collect::<Outcome<_>>()?;
                }
                _ => return Err(Failure::bad_request(format!("The option {name} is not supported."))),
            }
        }
        Ok(view)
    }

    fn expansion(set: &Set, item: &str) -> Outcome<(Link, Self)> {
        let (name, options) = item.strip_suffix(')').and_then(|it| it.split_once('(')).unwrap_or((item, ""));
        let options = split(options, ';').into_iter().filter(|it| !it.is_empty());
        let (link, target) = navigation(set, name)?;
        Ok((link, Self::parse(target, options.map(|it| it.split_once('=').unwrap_or((it, ""))).collect())?))
    }

    pub(super) fn render(&self, store: &Store, record: &Record) -> Value {
        let mut row = Map::from_iter([("@odata.etag".to_owned(), record.etag.as_str().into())]);
        let is_selected = |name: &str| name == "id" || self.select.as_ref().is_none_or(|it| it.contains(&name));
        let fields = record.value.as_object().into_iter().flatten().filter(|(name, _)| is_selected(name));
        row.extend(fields.map(|(name, value)| (name.clone(), value.clone())));
        for (link, view) in &self.expand {
            match link {
                Link::Children => {
                    let mut children = store.children(view.set, record.text("id"));
                    children.retain(|child| view.filter.holds(child));
                    children.sort_by(|a, b| view.compare(a, b));
                    row.insert(view.set.name.into(), children.iter().map(|it| view.render(store, it)).collect())
                }
                Link::Reference(field) => {
                    let other = store.get(view.set, record.text(field));
                    row.insert(view.set.kind.into(), other.map_or(Value::Null, |it| view.render(store, it)))
                }
            };
        }
        row.into()
    }

    fn compare(&self, a: &Record, b: &Record) -> Ordering {
        let by_field = |&(field, descends): &(&Field, bool)| {
            let order = sortable(field, a).cmp(&sortable(field, b));
            if descends { order.reverse() } else { order }
        };
        self.order.iter().map(by_field).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

fn navigation(set: &Set, name: &str) -> Outcome<(Link, &'static Set)> {
    let child = set.children().find(|child| child.name == name).map(|child| (Link::Children, child));
    let reference = set.references.iter().find(|reference| reference.target().kind == name);
    let reference = reference.map(|reference| (Link::Reference(reference.id), reference.target()));
    child.or(reference).ok_or_else(|| Failure::no_property(set.kind, name))
}

fn split(text: &str, separator: char) -> Vec<&str> {
    let mut start = 0;
    let ends = outermost(text, separator).chain([text.len()]);
    ends.map(|end| text[std::mem::replace(&mut start, end + 1)..end].trim()).collect()
}

impl Call<'_> {
    pub(super) fn list(&self, store: &Store, set: &'static Set, parent: Option<&str>) -> Outcome<Reply> {
        let view = View::of(set, &self.request.query)?;
        if set.is_lines() && parent.is_none() && !view.filter.pins(&["id", "documentId"]) {
            return Err(Failure::rule(LINES_NEED_ID));
        }
        let number = |name| self.request.whole_number(name).map_err(Failure::bad_request);
        let (top, skip) = (number("$top")?, number("$skip")?.unwrap_or(0));
        let token = self.request.param("$skiptoken").map(guid::parse).transpose()?.unwrap_or_default();
        let owner = set.parent.map(|(_, field)| field).zip(parent);
        let matches = |record: &&Arc<Record>| {
            !self.faults.empty && owner.is_none_or(|(field, id)| record.text(field) == id) && view.filter.holds(record)
        };
        let preferred = self.request.preferences().find_map(|it| it.strip_prefix("odata.maxpagesize=")?.parse().ok());
        let size = preferred.filter(|&size| size > 0).unwrap_or(usize::MAX).min(self.options.page_cap);
        let limit = size.min(top.unwrap_or(usize::MAX));
        let mut rows: Vec<_> = if view.order.is_empty() {
            store.after(set, &token).filter(matches).skip(skip).take(limit.saturating_add(1)).collect()
        } else {
            // The token holds only a key, so the list goes on from wherever that row stands by now.
            let mut sorted: Vec<_> = store.all(set).filter(matches).collect();
            sorted.sort_by(|a, b| view.compare(a, b));
            let start = sorted.iter().position(|record| record.text("id") == token).map_or(0, |at| at + 1);
            sorted.into_iter().skip(start).skip(skip).collect()
        };
        let goes_on = rows.len() > limit && top != Some(limit);
        rows.truncate(limit);
        let changes = rows.last().filter(|_| goes_on).map(|last| {
            let left = top.map(|top| (top - limit).to_string());
            vec![("$top", left), ("$skip", None), ("$skiptoken", Some(last.text("id").to_owned()))]
        });
        let mut page = json!({"@odata.context": self.context(set.name)});
        if self.request.param("$count") == Some("true") {
            page["@odata.count"] = store.all(set).filter(matches).count().into();
        }
        page["value"] = rows.iter().map(|record| view.render(store, record)).collect();
        if let Some(link) = self.faults.next_link(self.request, LinkForm::Absolute, changes.as_deref()) {
            page["@odata.nextLink"] = link.into();
        }
        Ok(Reply::json(200, page).rows(rows.len()))
    }

    pub(super) fn single(&self, status: u16, store: &Store, view: &View, id: &str) -> Outcome<Reply> {
        let record = store.get(view.set, id)?;
        let mut row = view.render(store, record);
        row["@odata.context"] = self.context(&format!("{}/$entity", view.set.name)).into();
        Ok(Reply::json(status, row).header("etag", &record.etag).rows(1))
    }
}
