//! How a configuration refers to secrets.

use std::collections::BTreeSet;

use erpsync_core::config::{Auth, Connection};

use crate::{Reads, Template};

/// The secrets that a connection refers to.
pub fn secrets_of(connection: &Connection) -> BTreeSet<String> {
    let mut texts = vec![&connection.url];
    texts.extend(connection.headers.values());
    match &connection.auth {
        None => {}
        Some(Auth::Basic { username, password }) => texts.extend([username, password]),
        Some(Auth::Bearer { token }) => texts.push(token),
        Some(Auth::Header { value, .. }) => texts.push(value),
        Some(Auth::Oauth2 { token_url, client_id, client_secret, scope }) => {
            texts.extend([token_url, client_id, client_secret].into_iter().chain(scope));
        }
    }
    // A checked connection's templates parse, and name each secret that they read.
    let templates = texts.into_iter().filter_map(|text| Template::parse(text).ok());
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
