//! A connection's `partitions`: written out, or asked of the system.

use std::collections::HashSet;

use erpsync_core::config::{Connection, ConnectionKind, DEFAULT_PARTITION, Listing, ListingRequest, TemplateText};
use url::Url;

use super::address::sample_url;
use super::reader::{Reader, Section};
use super::templates::reads;
use super::yaml::{Content, Node};
use crate::{Template, suggest};

const LISTING_KEYS: &[&str] = &["all", "url", "rows", "field", "except"];
const MAX_PARTITIONS: usize = Listing::MOST_PARTITIONS;
const MAX_PARTITION_BYTES: usize = 128;

/// A digit fits in a host, a port and a path alike.
const SAMPLE: &str = "1";

pub(super) struct Partitions {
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

    pub(super) fn mend_for(&self, name: &str) -> String {
        mend_for(&self.names, self.listing.as_ref(), name)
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

/// Whether a system could list this partition, and have it taken.
fn may_list(listing: &Listing, name: &str) -> bool {
    name != DEFAULT_PARTITION && !listing.except.contains(name) && partition_name_fault(name).is_none()
}

/// For a name that is none of the partitions.
pub(super) fn mend_for(names: &[String], listing: Option<&Listing>, name: &str) -> String {
    match listing {
        Some(_) => "name a partition that the system lists, and that is not in `except`".into(),
        None => suggest::choose_among(name, names),
    }
}

/// What a name would need to be a partition's, if it cannot be.
pub fn partition_name_fault(name: &str) -> Option<String> {
    (name.is_empty() || name.len() > MAX_PARTITION_BYTES || name.contains(char::is_control))
        .then(|| format!("use 1 to {MAX_PARTITION_BYTES} bytes, and no control characters"))
}

impl Reader<'_> {
    pub(super) fn partitions(&mut self, node: &Node, kind: Option<ConnectionKind>) -> Option<Partitions> {
        let is_bare_all = node.is_word("all");
        if is_bare_all || matches!(node.content, Content::Map(_)) {
            let listing = match kind {
                Some(ConnectionKind::SapB1 | ConnectionKind::Magento) => {
                    let mend = "list them, as in `partitions: [ACME_NL, ACME_BE]`";
                    return self.refuse(node, "this system cannot be asked for its companies", mend);
                }
                Some(kind) if kind.is_named() && is_bare_all => Listing::default(),
                _ if is_bare_all => return self.refuse_bare_all(node),
                _ => self.listing(node, kind.is_some_and(ConnectionKind::is_named))?,
            };
            return Some(Partitions { names: Vec::new(), listing: Some(listing) });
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
        if let Some((index, mend)) = (0..).zip(&names).find_map(|(at, name)| Some((at, partition_name_fault(name)?))) {
            return self.refuse(node, format!("item {} cannot be the name of a partition", index + 1), mend);
        }
        Some(names)
    }

    fn listing(&mut self, node: &Node, lists_itself: bool) -> Option<Listing> {
        let keys = if lists_itself { &["all", "except"] } else { LISTING_KEYS };
        let section = self.section(node, "`partitions`", keys)?;
        if let Some(all) = self.require(&section, "all", "true")
            && self.truth(all) == Some(false)
        {
            return self.refuse(all, "`all` can only be `true`", "list the partitions, as in `partitions: [nl, be]`");
        }
        let except = self.optional(&section, "except", Self::partition_names).unwrap_or_default();
        let request = if lists_itself { None } else { Some(self.listing_request(&section)?) };
        Some(Listing { request, except: except.into_iter().collect(), ..Listing::default() })
    }

    fn listing_request(&mut self, section: &Section) -> Option<ListingRequest> {
        if !section.may_have("url") {
            return self.refuse_bare_all(section.node);
        }
        Some(ListingRequest {
            rows: self.optional(section, "rows", Self::json_path).unwrap_or_default(),
            name: self.optional(section, "field", Self::json_path).unwrap_or_default(),
            url: self.optional(section, "url", Self::listing_url)?,
        })
    }

    fn refuse_bare_all<T>(&mut self, node: &Node) -> Option<T> {
        let mend = "write `{all: true, url: https://…/companies, rows: value, field: Name}`, \
                    or list them, as in `partitions: [nl, be]`";
        self.refuse(node, "a connection of this type must be told where to ask for `all` its partitions", mend)
    }

    fn listing_url(&mut self, node: &Node) -> Option<TemplateText> {
        if node.scalar().is_some_and(|text| reads(text, "partition")) {
            let message = "this address is asked for the partitions, so it cannot read `partition`";
            return self.refuse(node, message, "write the address of the list of companies");
        }
        self.url(node, &[SAMPLE.into()])
    }

    /// The request carries the connection's credentials.
    pub(super) fn check_listing_host(&mut self, node: &Node, request: &ListingRequest, connection_url: &str) {
        let origin = |text: &str| {
            let url = sample_url(&Template::parse(text).ok()?, SAMPLE).ok()?;
            Some(Url::parse(&url).ok()?.origin())
        };
        if origin(&request.url) != origin(connection_url) {
            let mend = "use the scheme, host and port of the connection's `url`, or list the partitions";
            self.error(node, "the list of partitions is not on the connection's host", mend);
        }
    }
}
