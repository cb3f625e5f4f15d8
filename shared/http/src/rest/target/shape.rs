//! Where a record of a REST target has its id, and the payload's fields.

use erpsync_config::{Mapping, Reads, Scope, Template};
use erpsync_core::config::{JsonPath, Route, Target, TargetRead, Writes};
use serde_json::{Map, Value, json};

use crate::rest::extract::{Extractor, copied_field};
use crate::{Result, json, refused};

pub(super) struct Shape {
    id: RowId,
    /// Whether ids are the source's keys, and so are text.
    id_is_key: bool,
    /// `read.map`
    map: Option<Mapping>,
    /// Where the write's `body` has the whole payload, if it wraps it.
    wrapper: JsonPath,
    /// Where the write's `body` has a field of the payload, if that is not under its own name.
    moved: Vec<(String, JsonPath)>,
    /// Where replies have their records.
    rows: Vec<JsonPath>,
    /// The top-level fields of the route's `map`.
    mapped: Vec<String>,
    /// The only one of those, if it holds the others. Records may be shown without it.
    envelope: Option<String>,
    partition: Value,
}

enum RowId {
    Field(String),
    /// `read.id`
    Stated(Extractor),
    /// The target's `id`.
    AsWritten(Extractor),
    /// The field `id`, or else the one that the source's key is copied to. The configuration does not confirm either.
    Guessed(Option<String>),
}

impl Shape {
    pub(super) fn of(route: &Route, target: &Target, id: Extractor, partition: &str) -> Result<Self> {
        let read = route.verification.read.as_deref();
        let (write, found_at) = match &target.writes {
            Writes::Upsert(upsert) => (Some(upsert), None),
            Writes::Create { create, update, rows, .. } => (Some(update.as_deref().unwrap_or(create)), Some(rows)),
            Writes::Entity { .. } => (None, None),
        };
        let mut shape = Self {
            id: RowId::Guessed(copy_of_key(route)),
            id_is_key: id.is_key(),
            map: read.and_then(|read| read.map.as_ref()).map(Mapping::parse).transpose().map_err(refused)?,
            wrapper: JsonPath::new(),
            moved: Vec::new(),
            rows: read.map(|it| &it.rows).into_iter().chain(found_at).filter(|it| !it.is_empty()).cloned().collect(),
            mapped: route.map.iter().filter_map(Value::as_object).flat_map(Map::keys).cloned().collect(),
            envelope: envelope_of(route),
            partition: partition.into(),
        };
        write.iter().flat_map(|write| &write.body).for_each(|body| shape.note_places(body, &[]));
        let is_reshaped = shape.map.is_some() || !shape.moved.is_empty();
        if let Some(TargetRead { id: Some(stated), .. }) = read {
            let template = Template::parse(stated).map_err(refused)?;
            shape.id = match template.plain_field() {
                Some(field) => RowId::Field(field.into()),
                None => RowId::Stated(Extractor::parse(stated)?),
            };
        } else if let Some(field) = id.copied_field("payload").filter(|_| !is_reshaped) {
            shape.id = RowId::Field(field.into());
        } else if id.copied_field("response") == Some("id") {
            shape.id = RowId::Field("id".into());
        } else if id.reads("payload").is_used() || id.reads("response").is_used() {
            shape.id = RowId::AsWritten(id);
        }
        Ok(shape)
    }

    fn note_places(&mut self, body: &Value, path: &[String]) {
        match body {
            Value::Object(members) if !members.contains_key("$each") => {
                for (name, member) in members {
                    self.note_places(member, &[path, std::slice::from_ref(name)].concat());
                }
            }
            Value::String(text) if text.trim() == "${payload}" => self.wrapper = path.to_vec(),
            Value::String(text) => {
                let field = copied_field(text, "payload").filter(|field| !path.is_empty() && path != [*field]);
                self.moved.extend(field.map(|field| (field.to_owned(), path.to_vec())));
            }
            _ => {}
        }
    }

    /// The fields by which paging tells rows apart. Paging by key sends the first one's value.
    pub(super) fn key_fields(&self) -> Vec<String> {
        let mut fields = match &self.id {
            RowId::Field(field) => vec![field.clone()],
            RowId::Stated(id) => id.row_fields(),
            RowId::AsWritten(id) => match id.reads("payload") {
                Reads::Fields(fields) if self.map.is_none() => fields.into_iter().collect(),
                _ => id.copied_field("response").into_iter().map(str::to_owned).collect(),
            },
            RowId::Guessed(_) => Vec::new(),
        };
        fields.extend(fields.is_empty().then(|| "id".to_owned()));
        fields
    }

    /// The places where an answer may have its record, other than at its top.
    pub(super) fn wrappers(&self) -> impl Iterator<Item = &JsonPath> {
        self.rows.iter().chain([&self.wrapper]).filter(|path| !path.is_empty())
    }

    fn unwrapped<'a>(&self, row: &'a Value) -> &'a Value {
        let is_wrapper = self.wrapper.first().is_some_and(|name| !self.mapped.contains(name));
        json::at(row, &self.wrapper).filter(|inner| is_wrapper && inner.is_object()).unwrap_or(row)
    }

    pub(super) fn id_of(&self, row: &Value) -> Result<Value, String> {
        let row = self.unwrapped(row);
        let field = |name: &str| {
            let id = row.get(name).filter(|id| !id.is_null() && *id != "");
            id.cloned().ok_or_else(|| format!("it has no `{name}`"))
        };
        let id = match &self.id {
            RowId::Field(name) => field(name),
            RowId::Stated(id) => id.id(&Scope::new().with_row(row)),
            RowId::AsWritten(id) if id.is_in_answer() => self.id_as_written(id, row).or_else(|_| field("id")),
            RowId::AsWritten(id) => self.id_as_written(id, row),
            RowId::Guessed(copy) => field("id").or_else(|cause| copy.as_deref().map_or(Err(cause), field)),
        };
        let id = id.map_err(|cause| {
            format!("a record's id is unknown: {cause}; say where it is in the target's `read.id`, as in `${{sku}}`")
        })?;
        Ok(if self.id_is_key && !id.is_string() { json::plain(&id).into() } else { id })
    }

    /// The expression may be written for an answer that wraps the record.
    fn id_as_written(&self, id: &Extractor, row: &Value) -> Result<Value, String> {
        let payload = if id.reads("payload").is_used() { self.as_payload(row, &Value::Null)? } else { Value::Null };
        let scope = Scope::new().with("payload", &payload).with("partition", &self.partition);
        let id_in = |response: &Value| id.id(&scope.clone().with("response", response));
        id_in(row).or_else(|cause| {
            let wrapped = |path: &JsonPath| path.iter().rev().fold(row.clone(), |inner, name| json!({name: inner}));
            let mut forms = self.wrappers().map(wrapped).chain(std::iter::once_with(|| json!({"d": row})));
            forms.find_map(|form| id_in(&form).ok()).ok_or(cause)
        })
    }

    /// Whether the row shows this id. `None` if it does not, but may still be that record.
    pub(super) fn has_id(&self, row: &Value, id: &Value) -> Option<bool> {
        let (own, row) = (self.id_of(row).ok(), self.unwrapped(row));
        let copy = if let RowId::Guessed(Some(field)) = &self.id { row.get(field) } else { None };
        let text = |id: &Value| json::plain(id).trim().to_lowercase();
        // The opposite route of a pair may have linked the record by the target's own id.
        if own.iter().chain(copy).chain(row.get("id")).any(|shown| text(shown) == text(id)) {
            return Some(true);
        }
        let is_told = if matches!(self.id, RowId::Guessed(_)) { copy.is_some() } else { own.is_some() };
        is_told.then_some(false)
    }

    /// Whether an object has anything that a record would have, and so is no envelope or greeting.
    pub(super) fn resembles_record(&self, row: &Value, payload: &Value) -> bool {
        let has = |name: &String| row.get(name).is_some();
        let sent = payload.as_object().into_iter().flat_map(Map::keys);
        let mapped = self.map.iter().flat_map(Mapping::fields).flat_map(|(_, inputs)| inputs);
        row.is_object()
            && (self.mapped.iter().chain(sent).any(has)
                || self.moved.iter().any(|(_, path)| path.last().is_some_and(has))
                || mapped.into_iter().any(|path| path.first().is_some_and(has)))
    }

    /// Without a payload, all of the row's fields are kept.
    pub(super) fn as_payload(&self, row: &Value, payload: &Value) -> Result<Value, String> {
        let record = self.unwrapped(row);
        let fields = record.as_object().ok_or("the record is no JSON object")?;
        let mut shown: Map<String, Value> = match payload.as_object() {
            None => fields.clone(),
            Some(sent) => {
                let is_never_shown = |name: &str| name.contains("@odata.") || name.to_lowercase().contains("password");
                let field = |(name, value): (&String, &Value)| {
                    let held = fields.get(name).or_else(|| (!value.is_null() && is_never_shown(name)).then_some(value));
                    Some((name.clone(), held?.clone()))
                };
                sent.iter().filter_map(field).collect()
            }
        };
        if let Some(envelope) = self.envelope.as_ref().filter(|name| !fields.contains_key(*name)) {
            shown.insert(envelope.clone(), record.clone());
        }
        for (field, path) in &self.moved {
            if let Some(held) = json::at(row, path).or_else(|| json::at(record, &path[1..]).filter(|_| path.len() > 1))
            {
                shown.insert(field.clone(), held.clone());
            }
        }
        let mut shown = Value::Object(shown);
        if let Some(map) = &self.map {
            let mapped = map.apply(&Scope::new().with_row(record)).map_err(|error| format!("`read.map`: {error}"))?;
            overlay(&mut shown, mapped);
        }
        Ok(shown)
    }

    pub(super) fn stored_in(&self, field: &[String]) -> Vec<JsonPath> {
        let mut mapped = self.map.as_ref().map(Mapping::fields).unwrap_or_default();
        mapped.retain(|(path, _)| path.starts_with(field) || field.starts_with(path));
        let is_covered = mapped.iter().any(|(path, _)| field.starts_with(path));
        let mut places: Vec<JsonPath> = mapped.into_iter().flat_map(|(_, inputs)| inputs).collect();
        if is_covered {
            return places;
        }
        match self.moved.iter().find(|(name, _)| field.first() == Some(name)) {
            Some((_, path)) => {
                let starts = 0..path.len().min(2);
                places.extend(starts.map(|start| [&path[start..], &field[1..]].concat()));
            }
            None => places.push(field.to_vec()),
        }
        places.extend((field.len() > 1 && field.first() == self.envelope.as_ref()).then(|| field[1..].to_vec()));
        places
    }
}

fn envelope_of(route: &Route) -> Option<String> {
    let map = route.map.as_ref()?.as_object().filter(|map| map.len() == 1)?;
    map.iter().find(|(_, inner)| inner.is_object()).map(|(name, _)| name.clone())
}

/// The payload's field that holds the source's key.
fn copy_of_key(route: &Route) -> Option<String> {
    let only = if let [only] = &route.source.key[..] { Some(only) } else { None };
    let Some(map) = &route.map else { return only.cloned() };
    let is_copy = |text: &str| {
        let copies_field = |key: &String| Template::parse(text).is_ok_and(|it| it.plain_field() == Some(key));
        text.trim() == "${key}" || only.is_some_and(copies_field)
    };
    map.as_object()?.iter().find(|(_, value)| value.as_str().is_some_and(is_copy)).map(|(name, _)| name.clone())
}

fn overlay(base: &mut Value, above: Value) {
    match (base, above) {
        (Value::Object(base), Value::Object(above)) => {
            above.into_iter().for_each(|(name, value)| overlay(base.entry(name).or_insert(Value::Null), value));
        }
        (base, above) => *base = above,
    }
}
