//! Tables as an OData service.

mod batch;
mod csrf;
mod literal;
pub(crate) mod multipart;
pub(crate) mod parser;
mod render;
mod write;
pub(crate) mod xml;

use crate::erp::Company;
use crate::{Entity, LinkForm, ListFaults, Query, Reply, Request, Row, Table, Type};

/// How OData is served.
///
/// There are a service document, `$metadata`, collections, `/$count` and rows by key, with `$filter`
/// (comparisons, `and`, `or`, `not`), `$orderby`, `$top`, `$skip`, `$select`, and `$count` or
/// `$inlinecount`. Other `$` options get 400. What `$orderby` leaves open comes by descending key.
/// Only v4 knows `Prefer: odata.maxpagesize`, and v2 answers in Atom unless it is asked for JSON.
///
/// Writes are POST, PATCH (v2: MERGE) and DELETE in JSON, checked against the declared fields, and a
/// multipart `$batch` with change sets. An update ignores key fields, and never creates.
#[derive(Clone, Debug)]
pub struct ODataOptions {
    /// The most rows in one reply. 1,000 at first.
    pub page_cap: usize,
    pub continuation: Continuation,
    pub link_form: LinkForm,
    pub link_member: LinkMember,
    /// Whether `$metadata` exists.
    pub metadata: bool,
    /// Part of every etag: change it, and all transport metadata changes while no row does.
    pub etag_generation: u64,
    pub etags: Etags,
    /// Whether writes answer 204 whatever the client prefers, so that a new key is only in the headers.
    pub no_content: bool,
    /// Whether a batch ends at its first failure even in v2, or with `Prefer: odata.continue-on-error`.
    pub batch_stops_at_error: bool,
    /// If set, writes need a CSRF token and its cookies. Another number ends the session.
    pub csrf_session: Option<u64>,
}

impl Default for ODataOptions {
    fn default() -> Self {
        Self {
            page_cap: 1000,
            continuation: Continuation::SkipToken,
            link_form: LinkForm::Absolute,
            link_member: LinkMember::Annotation,
            metadata: true,
            etag_generation: 0,
            etags: Etags::Optional,
            no_content: false,
            batch_stops_at_error: false,
            csrf_session: None,
        }
    }
}

/// What an update or a delete needs in `If-Match`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Etags {
    /// Nothing. v2 declares no concurrency property then, and refuses the header as WCF Data Services does.
    Optional,
    /// The entity's ETag or `*`. Without the header, the answer is 428.
    Required,
    /// The entity's ETag. `*` gets 412.
    Exact,
}

/// How a reply that was capped goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continuation {
    /// A link that resumes after the last row, whatever changed meanwhile.
    SkipToken,
    /// A link with an offset, under which rows can shift.
    Skip,
    /// No link: the reply looks complete.
    Silent,
}

/// The next link's name in v4. In v2 it is always `d.__next`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkMember {
    /// `@odata.nextLink`
    Annotation,
    /// `odata.nextLink`
    Bare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V2,
    V4,
}

impl Version {
    fn type_name(self, kind: Type) -> String {
        match (self, kind) {
            (Self::V4, Type::DateTime) => "Edm.DateTimeOffset".into(),
            (Self::V2, Type::Date) => "Edm.DateTime".into(),
            (Self::V2, Type::TimeOfDay) => "Edm.Time".into(),
            _ => format!("Edm.{kind:?}"),
        }
    }

    /// The option that asks for a count, and its values for yes and no.
    fn count_option(self) -> [&'static str; 3] {
        match self {
            Self::V2 => ["$inlinecount", "allpages", "none"],
            Self::V4 => ["$count", "true", "false"],
        }
    }
}

/// One request to one company's service.
pub(crate) struct Call<'a> {
    pub request: &'a Request,
    pub faults: &'a ListFaults<'a>,
    pub company: &'a Company,
    pub options: ODataOptions,
    pub version: Version,
    /// The service's absolute URL, without a final slash.
    pub root: String,
}

impl Call<'_> {
    /// `path` holds the decoded segments below the root.
    pub(crate) fn answer(&self, path: &[&str]) -> Reply {
        let reply = self.route(path).unwrap_or_else(|message| self.error(400, &message));
        match self.version {
            Version::V2 => reply.header("dataserviceversion", "2.0"),
            Version::V4 => reply.header("odata-version", "4.0"),
        }
    }

    fn route(&self, path: &[&str]) -> Result<Reply, String> {
        let method = self.request.method.as_str();
        let (resource, rest) = match path {
            ["$batch"] if method == "POST" => return self.batch(),
            [] | [""] | ["$metadata" | "$batch"] | [_, "$count"] if method != "GET" => return Ok(self.not_allowed()),
            [] | [""] => return Ok(self.service_document()),
            ["$metadata"] if self.options.metadata => {
                return Ok(Reply::new(200, "application/xml", xml::metadata(self)));
            }
            [resource, rest @ ..] => (*resource, rest),
        };
        let (name, key) = resource.split_once('(').map_or((resource, None), |(name, key)| (name, Some(key)));
        match (self.company.get(name), key, rest) {
            (Some(table), None, []) => match method {
                "GET" => self.collection(table),
                "POST" => self.create(table),
                _ => Ok(self.not_allowed()),
            },
            (Some(table), None, ["$count"]) => {
                self.allow(&["$filter"])?;
                Ok(Reply::new(200, "text/plain", table.count(&self.query(table.entity())?).to_string()))
            }
            (Some(table), Some(key), []) => self.by_key(table, key.strip_suffix(')').ok_or("The key lacks its )")?),
            (Some(_), Some(_), _) => Err("The path goes on after the key".into()),
            _ => Ok(self.error(404, &format!("There is no resource '{}'", path.join("/")))),
        }
    }

    fn by_key(&self, table: &Table, key: &str) -> Result<Reply, String> {
        self.allow(&["$select", "$format"])?;
        let entity = table.entity();
        let select = self.select(entity)?;
        let key = parser::key(key, entity, self.version)?;
        match (self.request.method.as_str(), self.version) {
            ("GET", _) => Ok(match table.find(key) {
                Some(row) => self
                    .single(entity, self.row(entity, &row, select.as_deref()))
                    .header("etag", self.etag(&row))
                    .rows(1),
                None => self.no_such_key(entity),
            }),
            ("DELETE", _) | ("PATCH", Version::V4) | ("MERGE", Version::V2) => self.change(table, key),
            _ => Ok(self.not_allowed()),
        }
    }

    fn not_allowed(&self) -> Reply {
        self.error(405, &format!("{} is not allowed here", self.request.method))
    }

    fn collection(&self, table: &Table) -> Result<Reply, String> {
        let [count_option, ..] = self.version.count_option();
        self.allow(&["$filter", "$orderby", "$top", "$skip", "$skiptoken", "$select", "$format", count_option])?;
        let entity = table.entity();
        let (query, select, top) = (self.query(entity)?, self.select(entity)?, self.request.whole_number("$top")?);
        let preferred = self.preferred_page_size().map(|size| size.min(self.options.page_cap));
        let limit = preferred.unwrap_or(self.options.page_cap).min(top.unwrap_or(usize::MAX));
        let (rows, more) = if self.faults.empty { Default::default() } else { table.page(&query, limit) };
        let count = self.wants_count()?.then(|| if self.faults.empty { 0 } else { table.count(&query) });

        let left = top.map(|top| top - rows.len());
        let changes = rows.last().filter(|_| more && left != Some(0)).and_then(|last| {
            let (skip, token) = match self.options.continuation {
                Continuation::SkipToken => (None, Some(last.bookmark(entity, &query.order))),
                Continuation::Skip => (Some((query.skip + rows.len()).to_string()), None),
                Continuation::Silent => return None,
            };
            Some(vec![("$top", left.map(|left| left.to_string())), ("$skip", skip), ("$skiptoken", token)])
        });
        let next = self.faults.next_link(self.request, self.options.link_form, changes.as_deref());
        let rows: Vec<_> = rows.iter().map(|row| self.row(entity, row, select.as_deref())).collect();
        let reply = self.page(entity, &rows, count, next).rows(rows.len());
        Ok(match preferred {
            Some(size) => reply.header("preference-applied", format!("odata.maxpagesize={size}")),
            None => reply,
        })
    }

    fn allow(&self, options: &[&str]) -> Result<(), String> {
        let mut seen = Vec::new();
        for (name, _) in self.request.query.iter().filter(|(name, _)| name.starts_with('$')) {
            if !options.contains(&name.as_str()) {
                return Err(format!("The option {name} is not supported here"));
            }
            if seen.contains(&name) {
                return Err(format!("The option {name} is given more than once"));
            }
            seen.push(name);
        }
        Ok(())
    }

    fn query(&self, entity: &Entity) -> Result<Query, String> {
        let param = |name| self.request.param(name);
        let filter = param("$filter").map(|text| parser::filter(text, entity, self.version));
        Ok(Query {
            filter: filter.transpose()?.unwrap_or_default(),
            order: param("$orderby").map(|text| parser::order_by(text, entity)).transpose()?.unwrap_or_default(),
            after: param("$skiptoken").map(|token| Row::from_bookmark(entity, token)).transpose()?,
            skip: self.request.whole_number("$skip")?.unwrap_or(0),
        })
    }

    /// `None` means all fields.
    fn select(&self, entity: &Entity) -> Result<Option<Vec<&str>>, String> {
        let names: Vec<_> = self.request.param("$select").unwrap_or("*").split(',').map(str::trim).collect();
        for name in names.iter().filter(|name| **name != "*") {
            entity.position(name)?;
        }
        Ok((!names.contains(&"*")).then_some(names))
    }

    fn wants_count(&self) -> Result<bool, String> {
        let [option, yes, no] = self.version.count_option();
        match self.request.param(option).unwrap_or(no) {
            value if value == yes || value == no => Ok(value == yes),
            _ => Err(format!("{option} must be {yes} or {no}")),
        }
    }

    /// A server that gives no links cannot honour the preference.
    fn preferred_page_size(&self) -> Option<usize> {
        if self.version == Version::V2 || self.options.continuation == Continuation::Silent {
            return None;
        }
        self.request
            .preferences()
            .find_map(|it| it.strip_prefix("odata.maxpagesize=")?.parse().ok())
            .filter(|&size| size > 0)
    }

    fn prefers(&self, preference: &str) -> bool {
        self.request.preferences().any(|it| it == preference)
    }
}
