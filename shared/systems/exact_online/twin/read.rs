//! Query options, and what each family of endpoints demands of them.

use jiff::ToSpan;
use serde_json::{Value, json};

use super::{Books, Call, Endpoint, ExactSyncOrder, Family, LINES, bad_request, render, schema};
use crate::odata::{self, parser};
use crate::{Comparison, Condition, Entity, LinkForm, Operand, Query, Reply, Row, Scalar, Table};

const OPTIONS: [&str; 6] = ["$select", "$filter", "$orderby", "$top", "$skiptoken", "$format"];

impl Call<'_> {
    /// `books` is absent outside a division's data.
    pub(super) fn read(&self, table: &Table, books: Option<&Books>, hidden: bool) -> Result<Reply, Reply> {
        let entity = table.entity();
        self.check_options()?;
        let select = self.select(entity)?;
        let show = |row: &Value| self.show(entity, row, &select, books);
        if self.key.is_some() {
            let row = self.keyed_row(table).and_then(|row| if hidden { Err(self.not_found()) } else { Ok(row) })?;
            return Ok(self.single(200, entity, show(&row)));
        }
        let (query, by_bookmark) = self.query(entity)?;
        let limit = self.page_size().min(self.request.whole_number("$top").map_err(bad_request)?.unwrap_or(usize::MAX));
        let (mut rows, more) = if hidden || self.faults.empty { Default::default() } else { table.page(&query, limit) };
        let token = rows.last().filter(|_| more).map(|last| match by_bookmark {
            true => last.bookmark(entity, &query.order),
            false => render::key_literal(entity, &last.value()),
        });
        let changes = token.map(|token| [("$skip", None), ("$skiptoken", Some(token))]);
        let next = self.faults.next_link(self.request, LinkForm::Absolute, changes.as_ref().map(|it| &it[..]));
        if self.order() == ExactSyncOrder::ReversedPages {
            rows.reverse();
        }
        Ok(self.page(entity, rows.iter().map(|row| show(&row.value())).collect(), next))
    }

    pub(super) fn keyed_row(&self, table: &Table) -> Result<Value, Reply> {
        let key = parser::key(self.key.unwrap_or_default(), table.entity(), odata::Version::V2).map_err(bad_request)?;
        table.find(key).map(|row| row.value()).ok_or_else(|| self.not_found())
    }

    fn not_found(&self) -> Reply {
        render::not_found(self.endpoint.name())
    }

    fn show(&self, entity: &Entity, row: &Value, select: &[&str], books: Option<&Books>) -> Value {
        let mut shown = render::project(&self.root, self.endpoint, entity, row, select);
        if let (Some(books), Some(relation)) = (books, shown.get_mut(LINES))
            && self.request.param("$expand").is_some()
        {
            let resource = schema::resource(LINES);
            let (endpoint, entity) = (Endpoint { path: resource.paths[0], resource }, books.table(LINES).entity());
            let lines = books.rows_where(LINES, "OrderID", &row["OrderID"]);
            let lines: Vec<_> = lines.iter().map(|it| render::project(&self.root, endpoint, entity, it, &[])).collect();
            *relation = json!({"results": lines});
        }
        shown
    }

    fn page_size(&self) -> usize {
        match self.endpoint.family() {
            Family::Ordinary => self.options.ordinary_page,
            Family::Bulk => self.options.bulk_page,
            Family::Sync => self.options.sync_page,
        }
    }

    fn order(&self) -> ExactSyncOrder {
        if self.endpoint.family() == Family::Sync { self.options.sync_order } else { ExactSyncOrder::Ascending }
    }

    fn check_options(&self) -> Result<(), Reply> {
        let supported = |name: &str, value: &str| match name {
            "$skip" => self.endpoint.family() == Family::Ordinary,
            "$expand" => self.endpoint.has_lines() && value == LINES,
            _ => !name.starts_with('$') || OPTIONS.contains(&name),
        };
        match self.request.query.iter().find(|(name, value)| !supported(name, value)) {
            Some((name, _)) => Err(bad_request(format!("The query parameter '{name}' is not supported here."))),
            None => Ok(()),
        }
    }

    /// Empty for all fields.
    fn select(&self, entity: &Entity) -> Result<Vec<&str>, Reply> {
        let family = self.endpoint.family();
        let just_one = self.key.is_some() || (family != Family::Sync && self.request.param("$top") == Some("1"));
        let names: Vec<_> = match self.request.param("$select") {
            None if self.endpoint.resource.has_feed() && !just_one => {
                return Err(bad_request("Please add a $select or a $top=1 statement to the query string."));
            }
            Some("*") if family != Family::Ordinary => {
                return Err(bad_request("$select=* is not allowed for this endpoint. Please name the properties."));
            }
            None | Some("*") => Vec::new(),
            Some(names) => names.split(',').map(str::trim).collect(),
        };
        let known = |name: &str| entity.position(name).is_ok() || (name == LINES && self.endpoint.has_lines());
        match names.iter().find(|name| !known(name)) {
            None => Ok(names),
            Some(name) => Err(bad_request(format!(
                "Type '{}.{}' does not have a property named '{name}'.",
                schema::NAMESPACE,
                self.endpoint.type_name()
            ))),
        }
    }

    /// The query, and whether its order needs a bookmark as `$skiptoken` rather than a key.
    fn query(&self, entity: &Entity) -> Result<(Query, bool), Reply> {
        let mut conditions = vec![self.filter(entity)?];
        if let Ok(deleted) = entity.position("DeletedDate") {
            let oldest = schema::zone().to_datetime(self.now).saturating_sub(2.months());
            conditions.push(Condition::field(deleted, Comparison::Ge, Scalar::Moment(oldest)));
        }
        let asked = self.request.param("$orderby").map(|text| parser::order_by(text, entity)).transpose();
        let asked = asked.map_err(bad_request)?.filter(|_| self.order() == ExactSyncOrder::Ascending);
        let (by_bookmark, descending) = (asked.is_some(), self.order() == ExactSyncOrder::Descending);
        let mut after = None;
        match self.request.param("$skiptoken") {
            Some(token) if by_bookmark => after = Some(Row::from_bookmark(entity, token).map_err(bad_request)?),
            Some(token) => {
                let key = parser::key(token, entity, odata::Version::V2).map_err(bad_request)?.remove(0);
                conditions.push(Condition::field(0, if descending { Comparison::Lt } else { Comparison::Gt }, key));
            }
            None => {}
        }
        let skip = self.request.whole_number("$skip").map_err(bad_request)?.unwrap_or(0);
        let order = asked.unwrap_or_else(|| vec![(0, descending)]);
        Ok((Query { filter: Condition::All(conditions), order, after, skip }, by_bookmark))
    }

    fn filter(&self, entity: &Entity) -> Result<Condition, Reply> {
        let (resource, is_sync) = (self.endpoint.resource, self.endpoint.family() == Family::Sync);
        let condition = match self.request.param("$filter").map(str::trim) {
            None => Condition::default(),
            Some("") => return Err(bad_request("This $filter parameter is not supported for this resource")),
            Some(text) if is_sync && lacks_long_suffix(text) => {
                return Err(bad_request("A value for 'Timestamp' must be an Edm.Int64 literal, which ends in L."));
            }
            Some(text) => parser::filter(text, entity, odata::Version::V2).map_err(bad_request)?,
        };
        let used: Vec<_> = fields_of(&condition).into_iter().map(|field| entity.fields[field].0.as_str()).collect();
        let filterable = |name: &&str| match is_sync {
            true => ["Timestamp", "EntityType"].contains(name),
            false => !resource.unfilterable.contains(name),
        };
        let refused: Vec<_> = used.iter().copied().filter(|name| !filterable(name)).collect();
        if !refused.is_empty() {
            return Err(bad_request(format!("Filtering on these fields is not supported: {}", refused.join(", "))));
        }
        let qualifying = [resource.key(), "Created", "Modified"];
        let qualifies = used.iter().any(|name| qualifying.contains(name));
        if !is_sync && resource.has_feed() && !qualifies {
            let fields = qualifying.join(", ");
            return Err(bad_request(format!("This endpoint has mandatory filtering applied. Filter on: {fields}")));
        }
        Ok(condition)
    }
}

fn lacks_long_suffix(filter: &str) -> bool {
    let words: Vec<_> = filter.split([' ', '(', ')']).filter(|word| !word.is_empty()).collect();
    words.windows(3).any(|words| words[0] == "Timestamp" && !words[2].ends_with('L'))
}

fn fields_of(condition: &Condition) -> Vec<usize> {
    let field = |operand: &Operand| if let Operand::Field(field) = operand { Some(*field) } else { None };
    match condition {
        Condition::Compare(left, _, right) => [left, right].into_iter().filter_map(field).collect(),
        Condition::All(parts) | Condition::Any(parts) => parts.iter().flat_map(fields_of).collect(),
        Condition::Not(inner) => fields_of(inner),
    }
}
