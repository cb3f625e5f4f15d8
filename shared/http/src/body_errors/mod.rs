//! Finds errors in the body of a 2xx reply, since many APIs refuse a request that way.
//!
//! `detect` knows the members that report an error, and `message` extracts the reason. XML is first turned into a JSON
//! tree.

mod detect;
mod message;
mod xml;

use serde_json::Value;

pub(crate) use self::detect::is_significant;
use self::detect::{ReportedError, SearchArea, SentFields};
pub use self::message::error_message;
pub(crate) use self::message::of_error;
use crate::{Fault, RemoteError, Reply, Result};

/// Fails if a 2xx to a read reports an error. What is at one of the paths `rows` is data, and is not searched.
pub fn check_read(reply: &Reply, document: &Value, rows: &[&[&str]]) -> Result<()> {
    let found = find_error(reply, document, &SearchArea::AroundRows(rows.to_vec()), &Value::Null);
    found.map_or(Ok(()), |found| Err(failure(reply, Fault::Malformed, &found)))
}

/// Fails if a 2xx to a write or an acknowledgement is plainly no success. The answer may repeat `record`.
///
/// An error that the system reports is [`Fault::Refused`].
pub(crate) fn check_write(reply: &Reply, record: &Value) -> Result<()> {
    let text = String::from_utf8_lossy(&reply.body);
    let document = tree(&text).unwrap_or_else(|| text.trim().into());
    if let Some(reported_error) = find_error(reply, &document, &SearchArea::Anywhere, record) {
        return Err(RemoteError { may_have_applied: false, ..failure(reply, Fault::Refused, &reported_error) });
    }
    if reply.is_html() {
        return Err(reply.error_with_body(Fault::Malformed, format!("{} is no sign of success", reply.status)));
    }
    Ok(())
}

/// Fails if a 2xx to a read is an error in XML.
pub(crate) fn refuse_xml_fault(reply: &Reply) -> Result<()> {
    let document = str::from_utf8(&reply.body).ok().and_then(xml::tree).unwrap_or_default();
    check_read(reply, &document, &[])
}

fn find_error<'a>(reply: &Reply, document: &'a Value, area: &SearchArea, record: &Value) -> Option<ReportedError<'a>> {
    // The request can only show an apparent error to be an echo, so it is parsed only once one is found.
    detect::find(document, area, &SentFields::default())?;
    let body = reply.sent.as_deref().and_then(|body| tree(&String::from_utf8_lossy(body)));
    let sent = match area {
        SearchArea::Anywhere => SentFields::of(body.as_ref(), record),
        SearchArea::AroundRows(_) => SentFields::of(body.as_ref(), &reply.url.query_pairs().collect()),
    };
    detect::find(document, area, &sent)
}

fn failure(reply: &Reply, fault: Fault, reported_error: &ReportedError) -> RemoteError {
    let cause = format!("the reply is a {} but holds an error", reply.status.as_u16());
    let mut error = reply.error_saying(fault, cause, &message::of_reported_error(reported_error));
    if !reported_error.is_certain {
        error.message += &format!("; if `{}` is a field of the record, have `ok` tell success", reported_error.name);
    }
    error
}

fn tree(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().or_else(|| xml::tree(text))
}
