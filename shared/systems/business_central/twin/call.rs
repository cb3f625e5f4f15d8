//! One request below the API's root: routing, and the checks on writes.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::field::Kind;
use super::read::View;
use super::{BcAccess, BcOptions, Books, COMPANIES, Failure, Outcome, Set, State, guid, metadata};
use crate::{ListFaults, Reply, Request};

pub(super) struct Call<'a> {
    pub request: &'a Request,
    pub faults: &'a ListFaults<'a>,
    pub options: &'a BcOptions,
    /// The API's absolute URL, without a final slash.
    pub root: &'a str,
    pub now: Timestamp,
}

/// Splits `items(key)`.
pub(super) fn keyed(segment: &str) -> (&str, Option<&str>) {
    let parts = segment.strip_suffix(')').and_then(|it| it.split_once('('));
    parts.map_or((segment, None), |(name, key)| (name, Some(key)))
}

impl Call<'_> {
    pub(super) fn route(&self, state: &mut State, path: &[String]) -> Outcome<Reply> {
        let path: Vec<_> = path.iter().map(|segment| keyed(segment)).collect();
        match (self.request.method.as_str(), &path[..]) {
            ("GET", [] | [("", None)]) => {
                let sets = metadata::sets().map(|set| json!({"name": set.name, "kind": "EntitySet", "url": set.name}));
                let context = format!("{}/$metadata", self.root);
                Ok(Reply::json(200, json!({"@odata.context": context, "value": sets.collect::<Value>()})))
            }
            ("GET", [("$metadata", None)]) => Ok(Reply::new(200, "application/xml", metadata::document())),
            ("GET", [("companies", None)]) => self.list(&state.directory, &COMPANIES, None),
            (method, [] | [("$metadata" | "$batch" | "companies", None)]) => Err(Failure::not_allowed(method)),
            (method, [("companies", Some(id)), below @ ..]) => {
                let id = guid::parse(id)?;
                let missing = || Failure::new(404, "Internal_CompanyNotFound", format!("There is no company {id}."));
                let books = state.companies.get_mut(&id).ok_or_else(missing)?;
                match (method, below) {
                    ("GET", []) => self.single(200, &state.directory, &View::of(&COMPANIES, &self.request.query)?, &id),
                    (_, []) => Err(Failure::not_allowed(method)),
                    _ => self.in_company(books, below),
                }
            }
            (_, [(name, _), ..]) => {
                Set::named(name)?;
                Err(Failure::new(404, "Internal_CompanyNotFound", "The default company cannot be found."))
            }
        }
    }

    fn in_company(&self, books: &mut Books, path: &[(&str, Option<&str>)]) -> Outcome<Reply> {
        let (method, set) = (self.request.method.as_str(), Set::named(path[0].0)?);
        let access = self.options.access;
        if access == BcAccess::NoPermissions || (access == BcAccess::ReadOnly && method != "GET") {
            let message = format!("The current permissions prevent this action on {}.", set.name);
            return Err(Failure::new(403, "Authorization_InsufficientPermissions", message));
        }
        let id = path[0].1.map(guid::parse).transpose()?;
        match (&id, &path[1..]) {
            (_, []) => self.resource(books, set, None, id),
            (Some(id), [("Microsoft.NAV.shipAndInvoice", None)]) if set.name == "salesOrders" && method == "POST" => {
                books.post(id, self.now).map(|_| Reply::empty(204))
            }
            (Some(id), [(name, key)]) => {
                let child = set.children().find(|it| it.name == *name).ok_or_else(|| Failure::no_endpoint(name))?;
                books.store.get(set, id)?;
                self.resource(books, child, Some(id), key.map(guid::parse).transpose()?)
            }
            (_, [.., (name, _)]) => Err(Failure::no_endpoint(name)),
        }
    }

    fn resource(
        &self,
        books: &mut Books,
        set: &'static Set,
        parent: Option<&str>,
        id: Option<String>,
    ) -> Outcome<Reply> {
        let view = View::of(set, &self.request.query)?;
        let owner = set.parent.map(|(_, field)| field).zip(parent);
        if let Some(((field, parent), id)) = owner.zip(id.as_ref())
            && books.store.get(set, id)?.text(field) != parent
        {
            return Err(Failure::no_record(set.kind, id));
        }
        match (self.request.method.as_str(), id) {
            ("GET", None) => self.list(&books.store, set, parent),
            ("GET", Some(id)) => self.single(200, &books.store, &view, &id),
            ("POST", None) => {
                let mut given = self.body()?;
                self.check_writable(set, &mut given, true)?;
                given.extend(owner.map(|(field, id)| (field.to_owned(), id.into())));
                let id = books.create(set, given, self.now)?;
                let location = format!("{}{}({id})", self.request.origin(), self.request.raw_path);
                Ok(self.single(201, &books.store, &view, &id)?.header("location", location))
            }
            ("PATCH", Some(id)) => {
                self.check_etag(&books.store.get(set, &id)?.etag)?;
                let mut given = self.body()?;
                self.check_writable(set, &mut given, false)?;
                books.update(set, &id, &given, self.now)?;
                self.single(200, &books.store, &view, &id)
            }
            ("DELETE", Some(id)) => {
                self.check_etag(&books.store.get(set, &id)?.etag)?;
                books.delete(set, &id, self.now).map(|()| Reply::empty(204))
            }
            (method, _) => Err(Failure::not_allowed(method)),
        }
    }

    /// Also takes annotations out.
    fn check_writable(&self, set: &Set, given: &mut Map<String, Value>, is_new: bool) -> Outcome<()> {
        let refuse = |message: String| Err(Failure::new(400, "BadRequest_InvalidOperation", message));
        let quotes_decimals = self.content_type().contains("ieee754compatible=true");
        given.retain(|name, _| !name.starts_with("@odata."));
        for (name, value) in given {
            if let Some(child) = set.children().find(|child| child.name == name) {
                if !is_new {
                    return refuse(format!("'{name}' cannot be changed in a request to its {}.", set.kind));
                }
                let mut rows = value.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
                rows.try_for_each(|row| self.check_writable(child, row, true))?;
                continue;
            }
            let field = set.field(name)?;
            if field.read_only || (is_new && name == "inventory") {
                return refuse(format!("Control '{name}' is read-only."));
            }
            if field.kind == Kind::Decimal && value.is_string() != quotes_decimals {
                return Err(Failure::bad_request(format!("The form of '{name}' conflicts with IEEE754Compatible.")));
            }
        }
        Ok(())
    }

    pub(super) fn check_etag(&self, current: &str) -> Outcome<()> {
        match self.request.header("if-match") {
            Some(given) if given == "*" || given == current => Ok(()),
            Some(given) if given.starts_with("W/\"") && given.ends_with('"') => {
                Err(Failure::new(409, "Request_EntityChanged", "Another user has already changed the record."))
            }
            _ => Err(Failure::new(400, "BadRequest_InvalidToken", "The client concurrency token is not valid.")),
        }
    }

    pub(super) fn body(&self) -> Outcome<Map<String, Value>> {
        if !self.content_type().starts_with("application/json") {
            return Err(Failure::new(415, "BadRequest", "The content type must be application/json."));
        }
        serde_json::from_str(&self.request.body).map_err(|_| Failure::bad_request("The body must be a JSON object."))
    }

    fn content_type(&self) -> String {
        self.request.header("content-type").unwrap_or_default().to_ascii_lowercase()
    }

    pub(super) fn context(&self, fragment: &str) -> String {
        format!("{}/$metadata#{fragment}", self.root)
    }
}
