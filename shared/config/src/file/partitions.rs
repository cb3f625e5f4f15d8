//! A connection's `partitions`: written out, or asked of the system.

use std::collections::HashSet;

use erpsync_core::config::{Connection, DEFAULT_PARTITION, Listing, ListingRequest, TemplateText};
use url::Url;

use super::address::sample_url;
use super::types::inline_schema;
use crate::system::{Content, Field, FieldPath, Names, Node, Read, Reader, Setting, Settings, Text, True, reads};
use crate::{Template, suggest};

const MAX_PARTITIONS: usize = Listing::MOST_PARTITIONS;
const MAX_PARTITION_BYTES: usize = 128;

/// Stands for a listed partition when templates are tried. A digit fits in a host, a port and a path alike.
const SAMPLE: &str = "1";

crate::settings! {
    /// The `partitions` of a system that must be told where it lists its companies.
    pub struct RequestedListing {
        /// Ask the system for its companies.
        all: Field<True> = required("true"),
        /// The whole address of the list of companies, on the connection's host.
        url: Field<Text> = required("https://…/companies"),
        /// Where the reply has its rows: a.b or /a/b.
        rows: Field<FieldPath>,
        /// Where a row has the company's name. Without it, the row is the name.
        field: Field<FieldPath>,
        /// Companies to leave out.
        except: Field<Names>,
    } + {"type": ["string", "number", "array", "object"], "items": {"type": ["string", "number"]}}

    /// The `partitions` of a system whose connector knows how to list its companies.
    pub struct BuiltInListing {
        /// Ask the system for its companies.
        all: Field<True> = required("true"),
        /// Companies to leave out.
        except: Field<Names>,
    } + {"type": ["string", "number", "array", "object"], "items": {"type": ["string", "number"]}}
}

/// The `partitions` of a system that cannot list its companies.
pub enum PartitionNames {}

inline_schema!([] PartitionNames, |generator| generator.subschema_for::<Names>());

impl Read for RequestedListing {
    type Value = Partitions;

    fn read(reader: &mut Reader, node: &Node) -> Option<Partitions> {
        reader.partitions(node, |reader| {
            if node.is_word("all") {
                return reader.refuse_bare_all(node);
            }
            let settings: Self = reader.settings(node, "`partitions`")?;
            let listing = reader.listing(&settings.all, &settings.except)?;
            Some(Listing { request: Some(reader.listing_request(&settings)?), ..listing })
        })
    }
}

impl Read for BuiltInListing {
    type Value = Partitions;

    fn read(reader: &mut Reader, node: &Node) -> Option<Partitions> {
        reader.partitions(node, |reader| {
            if node.is_word("all") {
                return Some(Listing::default());
            }
            let settings: Self = reader.settings(node, "`partitions`")?;
            reader.listing(&settings.all, &settings.except)
        })
    }
}

impl Read for PartitionNames {
    type Value = Partitions;

    fn read(reader: &mut Reader, node: &Node) -> Option<Partitions> {
        let help = "list them, as in `partitions: [ACME_NL, ACME_BE]`";
        reader.partitions(node, |reader| reader.refuse(node, "this system cannot be asked for its companies", help))
    }
}

pub struct Partitions {
    /// Empty with a `listing`.
    pub names: Vec<String>,
    pub listing: Option<Listing>,
}

impl Default for Partitions {
    fn default() -> Self {
        Self { names: vec![DEFAULT_PARTITION.into()], listing: None }
    }
}

impl Partitions {
    /// Names to try a template with.
    pub(super) fn samples(&self) -> Vec<String> {
        if self.listing.is_some() { vec![SAMPLE.into()] } else { self.names.clone() }
    }

    pub(super) fn may_have(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name) || self.listing.as_ref().is_some_and(|it| may_list(it, name))
    }

    pub(super) fn help_for(&self, name: &str) -> String {
        help_for(&self.names, self.listing.as_ref(), name)
    }
}

pub(super) fn has_several(connection: &Connection) -> bool {
    connection.listing.is_some() || connection.partitions.len() > 1
}

/// Gives a test for the names that are, or may become, the connection's partitions.
pub(super) fn known_to(connection: &Connection) -> impl Fn(&str) -> bool {
    let names: HashSet<&str> = connection.partitions.iter().map(String::as_str).collect();
    move |name: &str| connection.listing.as_ref().map_or(names.contains(name), |listing| may_list(listing, name))
}

/// Whether this name would become a partition if the system listed it.
fn may_list(listing: &Listing, name: &str) -> bool {
    name != DEFAULT_PARTITION && !listing.except.contains(name) && partition_name_fault(name).is_none()
}

/// The help for a name that is none of the partitions.
pub(super) fn help_for(names: &[String], listing: Option<&Listing>, name: &str) -> String {
    match listing {
        Some(_) => "name a partition that the system lists, and that is not in `except`".into(),
        None => suggest::choose_among(name, names),
    }
}

/// The help for a name that no partition can have, or `None` if the name is valid.
pub fn partition_name_fault(name: &str) -> Option<String> {
    (name.is_empty() || name.len() > MAX_PARTITION_BYTES || name.contains(char::is_control))
        .then(|| format!("use 1 to {MAX_PARTITION_BYTES} bytes, and no control characters"))
}

impl Reader<'_> {
    /// `listing` reads the value unless it is a list of names.
    fn partitions(&mut self, node: &Node, listing: impl FnOnce(&mut Self) -> Option<Listing>) -> Option<Partitions> {
        if node.is_word("all") || matches!(node.content, Content::Map(_)) {
            return Some(Partitions { names: Vec::new(), listing: Some(listing(self)?) });
        }
        let names = self.partition_names(node)?;
        if !(1..=MAX_PARTITIONS).contains(&names.len()) {
            let message = format!("a connection has 1 to {MAX_PARTITIONS} partitions");
            return self.refuse(node, message, "list them, or leave `partitions` out if the system has none");
        }
        Some(Partitions { names, listing: None })
    }

    fn partition_names(&mut self, node: &Node) -> Option<Vec<String>> {
        let names = self.fields(node)?;
        if let Some((index, help)) = (0..).zip(&names).find_map(|(at, name)| Some((at, partition_name_fault(name)?))) {
            return self.refuse(node, format!("item {} cannot be the name of a partition", index + 1), help);
        }
        Some(names)
    }

    /// For a system that requires `partitions`. Gives the connection if they are set, and each name `fits`.
    pub fn check_companies(
        &mut self,
        partitions: &Setting,
        connection: Connection,
        fits: fn(&str) -> bool,
        help: &str,
    ) -> Option<Connection> {
        let node = partitions.node()?;
        match connection.partitions.iter().find(|name| !fits(name)) {
            Some(name) => self.refuse(node, format!("`{name}` cannot name a company of this system"), help),
            None => Some(connection),
        }
    }

    fn listing(&mut self, all: &Field<True>, except: &Setting) -> Option<Listing> {
        if self.read(all) == Some(false) {
            let help = "list the partitions, as in `partitions: [nl, be]`";
            return self.refuse(all.node()?, "`all` can only be `true`", help);
        }
        let except = self.read_with(except, Self::partition_names).unwrap_or_default();
        Some(Listing { except: except.into_iter().collect(), ..Listing::default() })
    }

    fn listing_request(&mut self, settings: &RequestedListing) -> Option<ListingRequest> {
        if !settings.url.may_be_set() {
            return self.refuse_bare_all(&settings.section.node);
        }
        Some(ListingRequest {
            rows: self.read_or_empty(&settings.rows),
            name: self.read_or_empty(&settings.field),
            url: self.read_with(&settings.url, Self::listing_url)?,
        })
    }

    fn refuse_bare_all<T>(&mut self, node: &Node) -> Option<T> {
        let help = "write `{all: true, url: https://…/companies, rows: value, field: Name}`, \
                    or list them, as in `partitions: [nl, be]`";
        self.refuse(node, "a connection of this type must be told where to ask for `all` its partitions", help)
    }

    fn listing_url(&mut self, node: &Node) -> Option<TemplateText> {
        if node.scalar().is_some_and(|text| reads(text, "partition")) {
            let message = "this address is asked for the partitions, so it cannot read `partition`";
            return self.refuse(node, message, "write the address of the list of companies");
        }
        self.url(node, &[SAMPLE.into()])
    }

    /// The request carries the connection's credentials, so it must go to the same host.
    pub(super) fn check_listing_host(&mut self, node: &Node, request: &ListingRequest, connection_url: &str) {
        let origin = |text: &str| {
            let url = sample_url(&Template::parse(text).ok()?, SAMPLE).ok()?;
            Some(Url::parse(&url).ok()?.origin())
        };
        if origin(&request.url) != origin(connection_url) {
            let help = "use the scheme, host and port of the connection's `url`, or list the partitions";
            let url = RequestedListing::of(node).url;
            self.error(url.node_or_section(), "the list of partitions is not on the connection's host", help);
        }
    }
}
