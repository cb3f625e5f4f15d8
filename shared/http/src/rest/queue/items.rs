//! Finds the items in a reply to `next`. Anything ambiguous is an error, since an acknowledged item is gone for good.

use std::collections::BTreeMap;

use bytes::Bytes;
use erpsync_config::Reads;
use erpsync_core::config::{self, JsonPath};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::rest::request::Request;
use crate::{Digest, Fault, Key, Listing, QueueItem, RemoteError, Reply, Result, body_errors, json, odata};

pub(super) enum Fetched {
    Items(Vec<QueueItem>),
    /// A body that is not JSON. It is either an item, or a fault of the system or of a proxy.
    Unreadable {
        item: QueueItem,
        is_cut_off: bool,
        fault: RemoteError,
    },
}

pub(super) struct ItemLayout {
    rows: JsonPath,
    is_odata: bool,
    key: Vec<String>,
    /// The fields that `ack` reads, apart from the key's.
    receipts: Vec<String>,
    ignored: Vec<String>,
}

impl ItemLayout {
    pub(super) fn new(source: &config::Source, is_odata: bool, ack: &Request) -> Self {
        let receipts = match ack.reads("row") {
            Reads::Fields(fields) => fields.into_iter().filter(|field| !source.key.contains(field)).collect(),
            Reads::Whole => Vec::new(),
        };
        Self { rows: source.rows.clone(), is_odata, key: source.key.clone(), receipts, ignored: source.ignore.clone() }
    }

    pub(super) fn key_of(&self, row: &Value) -> Option<Key> {
        Key::of_row(&self.key, row).ok()
    }

    /// With `passed_ok`, the route's `ok` has accepted the reply, so it is not searched for errors.
    pub(super) fn read(&self, reply: Reply, passed_ok: bool) -> Result<Fetched> {
        if reply.is_html() {
            return Err(reply.error_with_body(Fault::Malformed, "the reply is no item"));
        }
        if let Err(error) = serde_json::from_slice::<IgnoredAny>(&reply.body) {
            if !passed_ok {
                body_errors::refuse_xml_fault(&reply)?;
            }
            return self.unreadable(&reply, &error);
        }
        let document = json::fields(&reply.body);
        let has_receipt = self.receipts.iter().any(|field| !document[field].is_null());
        let is_an_item = self.key_of(&document).is_some() || has_receipt;
        if !(passed_ok || (is_an_item && self.rows.is_empty())) {
            let rows: Vec<_> = self.rows.iter().map(String::as_str).collect();
            body_errors::check_read(&reply, &document, &[&rows])?;
        }
        let found = self.locate(&reply, &document, is_an_item)?;
        let rows = match found.as_deref().map(<[u8]>::trim_ascii) {
            None | Some(b"null") => Vec::new(),
            Some(list @ [b'[', ..]) => {
                let elements: Vec<&RawValue> =
                    serde_json::from_slice(list).map_err(|error| json::not_json(&reply, &error))?;
                elements.iter().map(|element| reply.body.slice_ref(element.get().as_bytes())).collect()
            }
            Some(_) => found.into_iter().collect(),
        };
        let listing = Listing { reply, rows, envelope: Value::Null };
        if self.is_odata {
            odata::refuse_partial_rows(&listing)?;
        }
        Ok(Fetched::Items(listing.rows.into_iter().map(|content| self.item(content)).collect()))
    }

    /// A broken list or envelope may hold any number of good items.
    fn unreadable(&self, reply: &Reply, error: &serde_json::Error) -> Result<Fetched> {
        let body = reply.body.trim_ascii_start();
        let is_cut_off = error.is_eof() && matches!(body, [b'{' | b'[', ..]);
        let is_list = body.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"));
        let is_envelope = self.is_odata && body.starts_with(b"{");
        let fault = json::not_json(reply, error);
        if !self.rows.is_empty() || is_list || is_envelope {
            return Err(fault);
        }
        Ok(Fetched::Unreadable { item: self.item(reply.body.clone()), is_cut_off, fault })
    }

    /// The item or the list, as it was written.
    fn locate(&self, reply: &Reply, document: &Value, is_an_item: bool) -> Result<Option<Bytes>> {
        if !self.rows.is_empty() {
            let found = json::slice_at(&reply.body, &self.rows);
            // Some queues leave the member out when they are empty. A misspelt `rows` must not look like that.
            if found.is_none() && (is_an_item || !is_bare(&reply.body, document)) {
                let cause = format!("the reply has nothing at `{}`; check `rows`", self.rows.join("."));
                return Err(reply.error_with_body(Fault::Malformed, cause));
            }
            return Ok(found);
        }
        if is_an_item {
            return Ok(Some(reply.body.clone()));
        }
        let usual = odata::ROWS.iter().filter(|_| self.is_odata).filter_map(|path| json::slice_at(&reply.body, path));
        if let Some(found) = usual.into_iter().find(|found| matches!(&found[..], [b'[' | b'{', ..] | b"null")) {
            return Ok(Some(found));
        }
        match &document.as_object().into_iter().flatten().collect::<Vec<_>>()[..] {
            [(name, Value::Array(rows))] if rows.iter().all(|row| self.key_of(row).is_some()) => {
                Err(reply.malformed(format!("the reply is no item, but has a list at `{name}`; set `rows: {name}`")))
            }
            _ => Ok(Some(reply.body.clone())),
        }
    }

    fn item(&self, content: Bytes) -> QueueItem {
        let identity = match serde_json::from_slice::<BTreeMap<String, &RawValue>>(&content) {
            Ok(mut members) => {
                members.retain(|name, _| !self.receipts.contains(name) && !self.ignored.contains(name));
                Digest::of_json(&members)
            }
            Err(_) => Digest::of(&content),
        };
        QueueItem { content, identity, receipt: None }
    }
}

/// Whether it has no list with anything in it, and no object other than notes on the answer.
fn is_bare(body: &[u8], document: &Value) -> bool {
    let is_filled_list = |value: &Value| value.as_array().is_some_and(|rows| !rows.is_empty());
    let is_content = |(name, value): (&String, &Value)| match value {
        Value::Object(members) if name.to_ascii_lowercase().contains("meta") => members.values().any(is_filled_list),
        Value::Object(members) => !members.is_empty(),
        other => is_filled_list(other),
    };
    match document.as_object() {
        Some(members) => !members.iter().any(is_content),
        None => matches!(body.trim_ascii(), b"null" | b"[]"),
    }
}
