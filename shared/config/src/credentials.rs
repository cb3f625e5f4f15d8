//! The secrets that a configuration refers to, and how credentials that are written in it are kept out of view.

use std::collections::BTreeSet;
use std::ops::Range;

use erpsync_core::config::{Auth, Connection, Route};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{Reads, Scope, Template};

/// What is shown in a credential's place.
const HIDDEN: &str = "***";

/// Hiding every occurrence of a shorter text would garble messages, and give it away by that.
const SHORTEST_HIDDEN: usize = 4;

/// A name that contains one of these is a credential's.
const PARTS: [&str; 10] = [
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "passwort",
    "kennwort",
    "wachtwoord",
    "secret",
    "token",
    "credential",
];
/// These count only as whole words, so that `author` and `passenger` do not.
const WORDS: [&str; 10] = ["auth", "authorization", "pass", "pwd", "pw", "pin", "cookie", "signature", "jwt", "bearer"];
/// These count if `key` follows them, so that `api_key` does and `url_key` does not.
const KINDS_OF_KEY: [&str; 15] = [
    "api",
    "access",
    "private",
    "app",
    "application",
    "auth",
    "client",
    "consumer",
    "license",
    "licence",
    "master",
    "session",
    "signing",
    "subscription",
    "ws",
];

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

/// Whether a field of this name holds a credential.
pub fn is_credential(name: &str) -> bool {
    let words = words(name);
    let joined = words.concat();
    let before_key = joined.strip_suffix("key");
    PARTS.iter().any(|part| joined.replace("secretar", "").contains(part))
        || words.iter().any(|word| WORDS.contains(&word.as_str()))
        || before_key.is_some_and(|before| KINDS_OF_KEY.iter().any(|kind| before.ends_with(kind)))
}

/// Like [`is_credential`], for a query's parameter. A fixed value of `key` cannot be a record's key, so it counts.
pub(crate) fn is_credential_parameter(name: &str) -> bool {
    let lower_case = name.to_ascii_lowercase();
    is_credential(name) || lower_case.ends_with("key") || ["code", "sig", "appid"].contains(&&*lower_case)
}

/// In lower case, from `snake_case`, `kebab-case` and `camelCase` alike.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower_case = false;
    for character in name.chars() {
        if after_lower_case && character.is_uppercase() {
            spaced.push(' ');
        }
        after_lower_case = character.is_lowercase();
        spaced.push(character.to_ascii_lowercase());
    }
    spaced.split(|character: char| !character.is_alphabetic()).map(str::to_owned).collect()
}

pub(crate) fn is_worth_hiding(written: &str) -> bool {
    written.len() >= SHORTEST_HIDDEN && !written.contains("${") && !["true", "false", "null"].contains(&written)
}

/// The parameters of an address's query whose values are not computed.
pub(crate) fn written_parameters(address: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = address.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
    pairs.filter_map(|pair| pair.split_once('=')).filter(|(_, value)| !value.is_empty() && !value.contains("${"))
}

/// The segments of an address's path that look drawn at random, as in `/rest/1/k3v9x2m7q8w4z6b1/`.
pub(crate) fn keys_in_path(address: &str) -> impl Iterator<Item = &str> {
    let segments = address.split('?').take(1).flat_map(|page| page.split('/').skip(3));
    segments.filter(|segment| {
        let is_digit = Vec::from_iter(segment.bytes().map(|byte| byte.is_ascii_digit()));
        let changes = is_digit.windows(2).filter(|pair| pair[0] != pair[1]).count();
        // A GUID is a tenant's or a company's id.
        let is_guid = segment.len() == 36 && segment.matches('-').count() == 4;
        segment.len() >= 16 && changes >= 4 && !is_guid && !segment.contains(['(', '$', ';', '.'])
    })
}

/// The credentials that are written in a connection's addresses, headers and own settings.
pub fn written_in_connection(connection: &Connection) -> Vec<String> {
    let token_url = connection.auth.iter().filter_map(|auth| match auth {
        Auth::Oauth2 { token_url, .. } => Some(token_url),
        _ => None,
    });
    let list = connection.listing.iter().flat_map(|listing| &listing.request).map(|request| &request.url);
    // Systems give their keys any name, so the value's look counts too.
    let looks_like_key = |value: &str| {
        value.len() >= 16
            || (value.len() >= 7 && value.contains(char::is_numeric) && value.contains(char::is_alphabetic))
    };
    let parameters = [&connection.url].into_iter().chain(token_url).chain(list).flat_map(|it| written_parameters(it));
    let parameters = parameters.filter(|(name, value)| is_credential_parameter(name) || looks_like_key(value));
    let headers = connection.headers.iter().filter(|(name, _)| crate::is_sensitive(name));
    let own = connection.settings.iter().filter(|(name, value)| crate::is_sensitive(name) || looks_like_key(value));
    let mut found: Vec<String> = parameters.map(|(_, value)| decoded(value)).collect();
    found.extend(keys_in_path(&connection.url).map(str::to_owned));
    found.extend(headers.chain(own).map(|(_, value)| value.clone()));
    found.retain(|value| is_worth_hiding(value));
    found
}

/// The credentials that are written in a route's `map` and requests.
pub fn written_in_route(route: &Route) -> Vec<String> {
    let mut found = Vec::new();
    let Route { map, source, target, verification, .. } = route;
    let read = verification.read.as_ref().map(|read| [&read.list, &read.get]);
    let sent = serde_json::json!([map, source.list, source.get, source.feed, target, read]);
    collect(&sent, false, &mut found);
    found.retain(|value| is_worth_hiding(value));
    found
}

fn collect(value: &Value, is_hidden: bool, found: &mut Vec<String>) {
    match value {
        Value::String(_) | Value::Number(_) if is_hidden => {
            // An expression that reads nothing, such as `${'text'}`, is as good as written out.
            let computed = value.as_str().and_then(|text| Template::parse(text).ok()?.text(&Scope::new()).ok());
            found.push(computed.or(value.as_str().map(str::to_owned)).unwrap_or_else(|| value.to_string()));
        }
        Value::String(text) => {
            let parameters = written_parameters(text).filter(|(name, _)| is_credential_parameter(name));
            found.extend(parameters.map(|(_, value)| decoded(value)));
            found.extend(password_in(text).map(|password| decoded(&text[password])));
        }
        Value::Array(items) => items.iter().for_each(|item| collect(item, is_hidden, found)),
        Value::Object(fields) => {
            for (name, field) in fields {
                // A request's `query` is a list of pairs.
                for pair in field.as_array().filter(|_| name == "query").into_iter().flatten() {
                    collect(&pair[1], pair[0].as_str().is_some_and(is_credential_parameter), found);
                }
                collect(field, is_hidden || is_credential(name), found);
            }
        }
        _ => {}
    }
}

/// Where an address such as `ftp://user:password@host/` has its password.
pub(crate) fn password_in(text: &str) -> Option<Range<usize>> {
    let start = text.find("://")? + "://".len();
    let authority = text[start..].split(['/', '?', '#', ' ']).next()?;
    let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
    let start = start + user.len() + 1;
    Some(start..start + password.len())
}

fn decoded(value: &str) -> String {
    percent_decode_str(value).decode_utf8_lossy().into_owned()
}

/// A payload as it may be shown: without the values of fields, and of addresses' parameters, that are named as credentials.
pub fn concealed(payload: &Value) -> Value {
    match payload {
        Value::Array(items) => items.iter().map(concealed).collect(),
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| {
                let is_hidden = is_credential(name) && !value.is_null() && !value.is_boolean();
                (name.clone(), if is_hidden { HIDDEN.into() } else { concealed(value) })
            };
            fields.iter().map(field).collect()
        }
        Value::String(text) => concealed_address(text).into(),
        other => other.clone(),
    }
}

/// Without a password, and the values of parameters that are named as credentials.
pub fn concealed_address(text: &str) -> String {
    let mut text = text.to_owned();
    if let Some(password) = password_in(&text) {
        text.replace_range(password, HIDDEN);
    }
    let Some((page, query)) = text.split_once('?') else { return text };
    let pair = |pair: &str| match pair.split_once('=') {
        Some((name, _)) if is_credential(name) => format!("{name}={HIDDEN}"),
        _ => pair.to_owned(),
    };
    format!("{page}?{}", query.split('&').map(pair).collect::<Vec<_>>().join("&"))
}
