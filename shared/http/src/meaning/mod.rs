//! What an answer means, beyond its status. Many APIs refuse a request inside a 200.
//!
//! `signs` knows how they say so, and `message` finds the reason. JSON and XML are judged alike, as trees.

mod message;
mod signs;
mod xml;

use erpsync_core::connector::{Fault, RemoteError};
use serde_json::Value;

pub use self::message::error_message;
pub(crate) use self::message::of_error;
pub(crate) use self::signs::says_something;
use self::signs::{Complaint, Place, Sent};
use crate::client::Reply;

/// Fails if a 2xx to a read reports an error. What stands at one of `rows` is data, and is not judged.
pub fn require_read(reply: &Reply, document: &Value, rows: &[&[&str]]) -> Result<(), RemoteError> {
    match complaint(reply, document, &Place::AroundRows(rows.to_vec()), &Value::Null) {
        Some(complaint) => Err(failure(reply, Fault::Malformed, &complaint)),
        None => Ok(()),
    }
}

/// Fails if a 2xx to a write or an acknowledgement is plainly no success. The answer may repeat `record`.
///
/// An error that the system reports is [`Fault::Refused`].
pub(crate) fn require_done(reply: &Reply, record: &Value) -> Result<(), RemoteError> {
    let text = String::from_utf8_lossy(&reply.body);
    let document = tree(&text).unwrap_or_else(|| text.trim().into());
    if let Some(complaint) = complaint(reply, &document, &Place::Anywhere, record) {
        return Err(RemoteError { may_have_applied: false, ..failure(reply, Fault::Refused, &complaint) });
    }
    if reply.is_html() {
        return Err(reply.error_with_body(Fault::Malformed, format!("{} is no sign of success", reply.status)));
    }
    Ok(())
}

/// Fails if a 2xx to a read is an error in XML.
pub(crate) fn refuse_xml_fault(reply: &Reply) -> Result<(), RemoteError> {
    let document = str::from_utf8(&reply.body).ok().and_then(xml::tree).unwrap_or_default();
    require_read(reply, &document, &[])
}

fn complaint<'a>(reply: &Reply, document: &'a Value, place: &Place, record: &Value) -> Option<Complaint<'a>> {
    // What was sent can only excuse a sign, so it is taken apart only when there is one.
    signs::find(document, place, &Sent::default())?;
    let body = reply.sent.as_deref().and_then(|body| tree(&String::from_utf8_lossy(body)));
    let sent = match place {
        Place::Anywhere => Sent::of(body.as_ref(), record),
        Place::AroundRows(_) => Sent::of(body.as_ref(), &reply.url.query_pairs().collect()),
    };
    signs::find(document, place, &sent)
}

fn failure(reply: &Reply, fault: Fault, complaint: &Complaint) -> RemoteError {
    let cause = format!("the reply is a {} but holds an error", reply.status.as_u16());
    let mut error = reply.error_saying(fault, cause, &message::of_complaint(complaint));
    if !complaint.is_certain {
        error.message += &format!("; if `{}` is a field of the record, have `ok` tell success", complaint.name);
    }
    error
}

fn tree(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().or_else(|| xml::tree(text))
}

/// A member's name without the differences between `errorCode`, `error_code` and `ErrorCode`.
fn folded(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}
