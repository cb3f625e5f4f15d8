//! The `multipart/mixed` form of `$batch`, which all versions of OData have.

use bytes::Bytes;
use memchr::memmem;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use crate::{Call, RawReply, Reply};

const MOST_HEADERS: usize = 100;

/// The content type and the body. Each write is a change set of its own, so that it fails alone.
pub(super) fn compose<'a>(writes: impl Iterator<Item = (String, &'a Call)>) -> (String, String) {
    let batch = format!("batch_{:032x}", fastrand::u128(..));
    let mut text = String::new();
    for ((path, call), number) in writes.zip(1..) {
        let set = format!("changeset_{number}_{batch}");
        text += &format!("--{batch}\r\nContent-Type: multipart/mixed; boundary={set}\r\n\r\n--{set}\r\n");
        text += "Content-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n";
        text += &format!("Content-ID: {number}\r\n\r\n{} {path} HTTP/1.1\r\nAccept: application/json\r\n", call.method);
        for (name, value) in &call.headers {
            text += &format!("{name}: {}\r\n", String::from_utf8_lossy(value.as_bytes()));
        }
        if let Some(body) = &call.body {
            text += &format!("Content-Type: application/json\r\nContent-Length: {}\r\n", body.len());
        }
        text += &format!("\r\n{}\r\n--{set}--\r\n", String::from_utf8_lossy(call.body.as_deref().unwrap_or_default()));
    }
    (format!("multipart/mixed; boundary={batch}"), format!("{text}--{batch}--\r\n"))
}

/// One answer for each change set that the service got to, in order.
pub(super) fn answers(reply: &Reply) -> Result<Vec<RawReply>, &'static str> {
    let boundary = reply.header(CONTENT_TYPE).and_then(boundary).ok_or("it is not `multipart/mixed`")?;
    parts(&reply.body, &boundary)?.into_iter().zip(1..).map(|(part, number)| answer(part, number)).collect()
}

/// A change set that failed is a plain part. One that passed is a multipart of its own.
fn answer(part: &[u8], number: usize) -> Result<RawReply, &'static str> {
    let (mut mime, mut message) = split_headers(part)?;
    if let Some(boundary) = mime.get(CONTENT_TYPE).and_then(|value| boundary(value.to_str().ok()?)) {
        let [only] = parts(message, &boundary)?[..] else { return Err("a change set has not exactly one answer") };
        (mime, message) = split_headers(only)?;
    }
    let mut lines = message.trim_ascii_start().splitn(2, |&byte| byte == b'\n');
    let status_line = lines.next().filter(|line| line.starts_with(b"HTTP/"));
    let status = status_line.and_then(|line| StatusCode::from_bytes(line.split(u8::is_ascii_whitespace).nth(1)?).ok());
    let status = status.ok_or("a part has no status")?;
    let (headers, body) = split_headers(lines.next().unwrap_or_default())?;
    if mime.get("content-id").or(headers.get("content-id")).is_some_and(|id| *id != number.to_string()) {
        return Err("its parts are not in the order of the requests");
    }
    Ok(RawReply { status, headers, body: Bytes::copy_from_slice(body.trim_ascii()) })
}

fn boundary(content_type: &str) -> Option<String> {
    let media = content_type.parse::<mime::Mime>().ok().filter(|media| media.type_() == mime::MULTIPART)?;
    Some(media.get_param(mime::BOUNDARY)?.as_str().to_owned())
}

/// What lies between the delimiter lines.
fn parts<'a>(body: &'a [u8], boundary: &str) -> Result<Vec<&'a [u8]>, &'static str> {
    let delimiter = format!("--{boundary}");
    let (mut parts, mut start) = (Vec::new(), None);
    for at in memmem::find_iter(body, &delimiter).filter(|&at| at == 0 || body[at - 1] == b'\n') {
        let after = at + delimiter.len();
        let line = body[after..].split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        // Anything else is a longer boundary that starts like this one.
        if matches!(line.trim_ascii(), b"" | b"--") {
            parts.extend(start.replace(after + line.len()).map(|start| &body[start..at]));
            if line.starts_with(b"--") {
                return Ok(parts);
            }
        }
    }
    Err("it is cut off")
}

fn split_headers(text: &[u8]) -> Result<(HeaderMap, &[u8]), &'static str> {
    let mut room = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let Ok(httparse::Status::Complete((length, headers))) = httparse::parse_headers(text, &mut room) else {
        return Err("a part's headers are malformed");
    };
    let typed = |header: &httparse::Header| {
        Some((HeaderName::try_from(header.name).ok()?, HeaderValue::from_bytes(header.value).ok()?))
    };
    Ok((headers.iter().filter_map(typed).collect(), &text[length..]))
}
