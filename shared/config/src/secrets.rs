//! How a configuration refers to secrets.

use std::collections::BTreeSet;

use erpsync_core::config::{Auth, Connection};

use crate::{Reads, Template};

/// The secrets that a connection refers to.
pub fn secrets_of(connection: &Connection) -> BTreeSet<String> {
    let credentials = connection.auth.iter().flat_map(Auth::templates);
    let listing = connection.listing.iter().flat_map(|listing| &listing.request).map(|request| &request.url);
    let texts = connection.headers.values().chain([&connection.url]).chain(credentials).chain(listing);
    let texts = texts.chain(connection.settings.values());
    // A checked connection's templates parse, and name each secret that they read.
    let templates = texts.filter_map(|text| Template::parse(text).ok());
    let names = templates.flat_map(|template| match template.reads("secrets") {
        Reads::Fields(names) => names,
        Reads::Whole => BTreeSet::new(),
    });
    names.collect()
}

/// Letters, digits and `_`, not starting with a digit, at most 128.
pub fn is_secret_name(name: &str) -> bool {
    name.len() <= 128
        && name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
