//! Tables as an ordinary JSON API.

use serde_json::Value;

use crate::{Comparison, Condition, Entity, LinkForm, ListFaults, Query, Reply, Request, Row, Scalar, Table, Type};

/// How `/{company}/rest/{entity}` lists rows.
///
/// It takes `limit`, `since` (inclusive), `order=key|stamp` and the paging parameter, and ignores all
/// others. One row is at `…/{entity}/{key}`, never wrapped, with a segment per key field.
#[derive(Clone, Debug)]
pub struct RestOptions {
    pub paging: RestPaging,
    /// The page size without `limit`, and silently the most that `limit` gives. 1,000 at first.
    pub page_cap: usize,
    /// The member that holds the rows, `data` at first. `None` gives a bare array, with no cursor or body link.
    pub wrapper: Option<&'static str>,
    pub link_form: LinkForm,
    /// Never admits the end: past it comes the last page again.
    pub repeat_last_page: bool,
}

impl Default for RestOptions {
    fn default() -> Self {
        Self {
            paging: RestPaging::Offset,
            page_cap: 1000,
            wrapper: Some("data"),
            link_form: LinkForm::Absolute,
            repeat_last_page: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestPaging {
    /// `offset=0`
    Offset,
    /// `page=1`
    Page,
    /// `cursor=…`, from the reply's `next_cursor`.
    Cursor,
    /// The reply's `next` is a URL.
    NextLink,
    /// `Link: <…>; rel="next"`
    LinkHeader,
    /// `after=KEY`, which compares the first key field.
    AfterKey,
}

pub(crate) fn answer(
    request: &Request,
    faults: &ListFaults,
    table: &Table,
    options: &RestOptions,
    key: &[&str],
) -> Reply {
    if key.is_empty() {
        return list(request, faults, table, options).unwrap_or_else(|message| Reply::error(400, message));
    }
    let entity = table.entity();
    let parts = key.iter().zip(&entity.fields).map(|(part, (_, kind))| Scalar::parse(part, *kind, &entity.zone));
    match parts.collect::<Option<_>>().and_then(|key| table.find(key)) {
        Some(row) => Reply::json(200, &row.json).rows(1),
        None => Reply::error(404, "There is no such record"),
    }
}

fn list(request: &Request, faults: &ListFaults, table: &Table, options: &RestOptions) -> Result<Reply, String> {
    let limit = request.whole_number("limit")?.unwrap_or(usize::MAX).min(options.page_cap);
    if limit == 0 {
        return Err("limit must be at least 1".into());
    }
    let entity = table.entity();
    let mut query = selection(request, entity)?;
    seek(&mut query, request, entity, options.paging, limit)?;
    let (mut rows, more) = if faults.empty { Default::default() } else { table.page(&query, limit) };
    if rows.is_empty() && options.repeat_last_page && !faults.empty {
        query = selection(request, entity)?;
        query.skip = table.count(&query).saturating_sub(1) / limit * limit;
        rows = table.page(&query, limit).0;
    }
    let mut cursor =
        rows.last().filter(|_| more || options.repeat_last_page).map(|row| row.bookmark(entity, &query.order));
    if faults.looping {
        cursor = request.param("cursor").map(str::to_owned).or(cursor);
    }
    let changes = [("cursor", cursor.clone())];
    let link = faults.next_link(request, options.link_form, cursor.is_some().then_some(&changes));

    let array = format!("[{}]", rows.iter().map(|row| &*row.json).collect::<Vec<_>>().join(","));
    let next = match options.paging {
        RestPaging::Cursor => format!(r#","next_cursor":{}"#, Value::from(cursor)),
        RestPaging::NextLink => format!(r#","next":{}"#, Value::from(link.clone())),
        _ => String::new(),
    };
    let body = match options.wrapper {
        Some(member) => format!("{{{}:{array}{next}}}", Value::from(member)),
        None => array,
    };
    let reply = Reply::json(200, body).rows(rows.len());
    Ok(match link.filter(|_| options.paging == RestPaging::LinkHeader) {
        Some(next) => {
            let first = request.link(options.link_form, &[("cursor", None)]);
            reply.header("link", format!(r#"<{first}>; rel="first", <{next}>; rel="next""#))
        }
        None => reply,
    })
}

/// Which rows in which order, regardless of the page.
fn selection(request: &Request, entity: &Entity) -> Result<Query, String> {
    let leading = match request.param("order") {
        Some("key") | None => Vec::new(),
        Some("stamp") => entity.timestamp_fields(),
        Some(other) => return Err(format!("order must be key or stamp, not '{other}'")),
    };
    let order = leading.into_iter().chain(0..entity.key_len).map(|field| (field, false)).collect();
    let filter = request.param("since").map(|since| changed_since(entity, since)).transpose()?.unwrap_or_default();
    Ok(Query { filter, order, ..Query::default() })
}

fn seek(query: &mut Query, request: &Request, entity: &Entity, paging: RestPaging, limit: usize) -> Result<(), String> {
    match paging {
        RestPaging::Offset => query.skip = request.whole_number("offset")?.unwrap_or(0),
        RestPaging::Page => {
            let before = request.whole_number("page")?.unwrap_or(1).checked_sub(1).ok_or("page starts at 1")?;
            query.skip = before.saturating_mul(limit);
        }
        RestPaging::Cursor | RestPaging::NextLink | RestPaging::LinkHeader => {
            query.after = request.param("cursor").map(|cursor| Row::from_bookmark(entity, cursor)).transpose()?;
        }
        RestPaging::AfterKey => {
            if let Some(after) = request.param("after") {
                let key = Scalar::parse(after, entity.fields[0].1, &entity.zone).ok_or("after is not a valid key")?;
                let after = Condition::field(0, Comparison::Gt, key);
                query.filter = Condition::All(vec![after, std::mem::take(&mut query.filter)]);
            }
        }
    }
    Ok(())
}

fn changed_since(entity: &Entity, since: &str) -> Result<Condition, String> {
    let (field, _) = entity.timestamp.ok_or("since is not supported for this entity")?;
    let kind = entity.fields[field].1;
    let since =
        Scalar::parse(since, kind, &entity.zone).ok_or_else(|| format!("since is not a valid time: '{since}'"))?;
    Ok(match since {
        Scalar::Moment(moment) if kind == Type::Date => {
            let day = |comparison| Condition::field(field, comparison, Scalar::Moment(moment.start_of_day()));
            let time = Condition::field(field + 1, Comparison::Ge, Scalar::Time(moment.time()));
            Condition::Any(vec![day(Comparison::Gt), Condition::All(vec![day(Comparison::Eq), time])])
        }
        since => Condition::field(field, Comparison::Ge, since),
    })
}
