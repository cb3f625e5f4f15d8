//! Builds URLs from parts that are already encoded, and never encodes those again.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Host, Url};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Some OData servers only know their options and lists when these stay as they are.
const RESERVED_IN_QUERY: &AsciiSet = &RESERVED.remove(b'$').remove(b',').remove(b'(').remove(b')').remove(b':');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED_IN_QUERY.remove(b'/').remove(b'\'').remove(b'=').remove(b'%');

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Encodes a path as a person wrote it, keeping its structure.
pub(crate) fn encode_path(path: &str) -> String {
    utf8_percent_encode(path, RESERVED_IN_PATH).to_string()
}

/// Appends an encoded `path?query` to `base`, whose own query stays.
pub fn below(base: &Url, relative: &str) -> Url {
    let (path, query) = relative.split_once('?').unwrap_or((relative, ""));
    let mut url = base.clone();
    if !path.is_empty() {
        url.set_path(&format!("{}/{}", base.path().trim_end_matches('/'), path.strip_prefix('/').unwrap_or(path)));
    }
    set_pairs(&mut url, pairs(base).chain(query.split('&')));
    url
}

pub fn add_param(url: &mut Url, name: &str, value: &str) {
    let [name, value] = [name, value].map(|text| utf8_percent_encode(text, RESERVED_IN_QUERY));
    let before = url.clone();
    set_pairs(url, pairs(&before).chain([format!("{name}={value}").as_str()]));
}

/// Like [`add_param`], but replaces a parameter of that name.
pub fn set_param(url: &mut Url, name: &str, value: &str) {
    let before = url.clone();
    set_pairs(url, pairs(&before).filter(|pair| name_of(pair) != name));
    add_param(url, name, value);
}

/// Adds the parameters of `base` that `url` lacks, such as an API key that a next link leaves out.
pub(crate) fn inherit_params(url: &mut Url, base: &Url) {
    let before = url.clone();
    let lacking = pairs(base).filter(|pair| pairs(&before).all(|own| name_of(own) != name_of(pair)));
    set_pairs(url, pairs(&before).chain(lacking));
}

/// Keeps only the parameters that `other` has too, with the same value.
pub(crate) fn keep_shared_params(url: &mut Url, other: &Url) {
    let before = url.clone();
    set_pairs(url, pairs(&before).filter(|pair| pairs(other).any(|its| its == *pair)));
}

fn pairs(url: &Url) -> impl Iterator<Item = &str> {
    url.query().into_iter().flat_map(|query| query.split('&'))
}

fn name_of(pair: &str) -> String {
    percent_decode_str(pair.split_once('=').map_or(pair, |(name, _)| name)).decode_utf8_lossy().into_owned()
}

fn set_pairs<'a>(url: &mut Url, pairs: impl Iterator<Item = &'a str>) {
    let query = pairs.filter(|pair| !pair.is_empty()).collect::<Vec<_>>().join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
}
