//! The normalised address of a connection, with secrets filled in and credentials left out. It identifies a system.

use erpsync_config::Reads;
use erpsync_config::system::{Endpoint, Locate};
use url::Url;

use crate::base::{Config, Digest, Route, Scope, Template, Value, Writes};

/// A URL parameter with one of these words is a credential, unless it also has one of [`PLACES`], like `store_key`.
const LIKELY_CREDENTIALS: [&str; 6] = ["key", "sig", "hmac", "user", "username", "login"];
const PLACES: [&str; 10] =
    ["shop", "store", "site", "tenant", "company", "account", "project", "division", "db", "database"];
/// These words, and those of [`PLACES`], mark a header or a parameter as one that selects a company.
const COMPANIES: [&str; 22] = [
    "org",
    "organization",
    "organisation",
    "administration",
    "mandant",
    "firm",
    "business",
    "subsidiary",
    "branch",
    "entity",
    "website",
    "channel",
    "warehouse",
    "location",
    "workspace",
    "realm",
    "environment",
    "instance",
    "merchant",
    "seller",
    "marketplace",
    "profile",
];

/// A normalised URL. It may still hold a secret, so only its digests are stored, and it is never shown.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Address {
    scheme: String,
    host: String,
    port: Option<u16>,
    path: String,
    query: Vec<(String, String)>,
}

impl Address {
    /// Equal for all spellings of the address.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of_json(&(&self.scheme, &self.host, self.port, &self.path, &self.query))
    }

    /// The digest of the host alone, without port or scheme.
    pub(crate) fn host(&self) -> Digest {
        Digest::of(self.host.as_bytes())
    }

    /// This address with a request's path appended, without the path's query.
    pub(crate) fn below(&self, path: &str) -> Self {
        let path = path.split('?').next().unwrap_or_default().trim_matches('/');
        Self { path: format!("{}/{path}", self.path).trim_end_matches('/').to_owned(), ..self.clone() }
    }
}

/// A connection's `url` with the secrets that it reads, for the addresses of any number of partitions.
pub(crate) struct ConnectionAddresses {
    /// Set if the `url` is no web address.
    pub locate: Option<Locate>,
    pub template: Template,
    /// Whether the template computes its own scheme. It is then a whole URL, and must not be percent-encoded.
    pub is_whole: bool,
    pub secrets: Value,
    /// The values of the secrets that are named like credentials.
    pub credentials: Vec<String>,
    /// The headers and parameters that choose a company, by their names in lower case.
    pub selectors: Vec<(String, Template)>,
}

impl ConnectionAddresses {
    pub(crate) fn of(&self, partition: &str) -> Option<Address> {
        let partition = Value::from(partition);
        let scope = Scope::new().with("secrets", &self.secrets).with("partition", &partition);
        let written = if self.is_whole { self.template.text(&scope) } else { self.template.url(&scope) }.ok()?;
        if let Some(locate) = self.locate {
            let Endpoint { scheme, host, path, query } = locate(written.trim())?;
            return Some(Address { scheme: scheme.into(), host, port: None, path, query });
        }
        let url = Url::parse(written.trim()).ok()?;
        let mut query: Vec<(String, String)> = url.query_pairs().into_owned().collect();
        query.retain(|(name, value)| {
            !(is_credential(name) || (self.credentials.contains(value) && !has_word(name, &PLACES)))
        });
        query.extend(self.selectors.iter().filter_map(|(name, value)| Some((name.clone(), value.text(&scope).ok()?))));
        query.sort();
        Some(Address {
            scheme: url.scheme().to_owned(),
            host: url.host_str()?.trim_end_matches('.').to_owned(),
            port: url.port(),
            path: url.path().trim_end_matches('/').to_owned(),
            query,
        })
    }
}

fn is_credential(name: &str) -> bool {
    erpsync_config::is_credential(name) || (has_word(name, &LIKELY_CREDENTIALS) && !has_word(name, &PLACES))
}

pub(crate) fn is_credential_secret(name: &str) -> bool {
    // Secrets are often named after their connection, so `SHOP_KEY` counts too.
    is_credential(name) || has_word(name, &LIKELY_CREDENTIALS)
}

fn names_company(name: &str) -> bool {
    let lower_case = name.to_ascii_lowercase();
    let stem = lower_case.trim_end_matches("id").trim_end_matches("code");
    let is_place = [name, stem].iter().any(|name| has_word(name, &PLACES) || has_word(name, &COMPANIES));
    (is_place || lower_case == "sap-client") && !is_credential_secret(name) && !has_word(name, &["version"])
}

/// The headers of the target's connection, and the headers and parameters of its first write, that choose a company.
pub(crate) fn selectors(config: &Config, route: &Route) -> Vec<(String, Template)> {
    let Some(target) = &route.target else { return Vec::new() };
    let connection = route.target_connection().and_then(|name| config.connections.get(name));
    let mut all = Vec::from_iter(connection.into_iter().flat_map(|connection| connection.headers.clone()));
    if let Writes::Upsert(request) | Writes::Create { create: request, .. } = &target.writes {
        let in_path = request.path.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
        all.extend(in_path.filter_map(|pair| pair.split_once('=')).map(|(name, value)| (name.into(), value.into())));
        all.extend(request.query.iter().cloned().chain(request.headers.clone()));
    }
    let selector = |(name, value): (String, String)| {
        let value = Template::parse(&value).ok().filter(|_| names_company(&name))?;
        let reads_record = ["payload", "id", "key"].iter().any(|variable| value.reads(variable).is_used());
        let is_credential = secrets_of(&value).iter().any(|secret| is_credential_secret(secret));
        (!reads_record && !is_credential).then(|| (name.to_ascii_lowercase(), value))
    };
    all.into_iter().filter_map(selector).collect()
}

pub(crate) fn secrets_of(template: &Template) -> Vec<String> {
    if let Reads::Fields(names) = template.reads("secrets") { names.into_iter().collect() } else { Vec::new() }
}

/// Words end at punctuation, and before a capital that follows a small letter.
fn has_word(name: &str, words: &[&str]) -> bool {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && spaced.ends_with(|last: char| last.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    let mut own = spaced.split(|letter: char| !letter.is_ascii_alphabetic());
    own.any(|own| words.iter().any(|word| own.eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn digest(url: &str) -> Digest {
        let (template, credentials) = (Template::parse(url).unwrap(), vec!["s3cret".to_owned()]);
        let (secrets, selectors) = (json!({}), Vec::new());
        let all = ConnectionAddresses { locate: None, template, is_whole: false, secrets, credentials, selectors };
        all.of("nl").unwrap().digest()
    }

    #[test]
    fn spelling_and_credentials_are_no_part_of_an_address_and_all_else_is() {
        let plain = digest("https://shop.example.com/nl?a=1&b=2");
        for same in [
            "HTTPS://Shop.Example.com:443/${partition}/?b=2&a=1",
            "https://me:pw@shop.example.com./nl?a=1&b=2&access_key=x&apiKey=y&ws_key=z&shop_token=t&code=s3cret",
        ] {
            assert_eq!(digest(same), plain, "{same}");
        }
        for more in ["&store_key=de", "&author=me", "&shop=s3cret", "&sap-client=100"] {
            assert_ne!(digest(&format!("https://shop.example.com/nl?a=1&b=2{more}")), plain);
        }
        for other in ["https://shop.example.com:8443/nl?a=1&b=2", "https://shop.example.com/NL?a=1&b=2"] {
            assert_ne!(digest(other), plain, "{other}");
        }
    }
}
