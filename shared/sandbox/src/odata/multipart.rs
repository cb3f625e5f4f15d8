//! `multipart/mixed`, as every simulated `$batch` reads and writes it.

use axum::http::{HeaderMap, HeaderName, StatusCode};

use crate::Reply;

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn split<'a>(headers: &HeaderMap, body: &'a str) -> Result<Vec<&'a str>, String> {
    let parameters = header(headers, "content-type").and_then(|it| it.strip_prefix("multipart/mixed"));
    let boundary = parameters.and_then(|it| it.split(';').find_map(|it| it.trim().strip_prefix("boundary=")));
    let boundary = boundary.ok_or("The content type must be multipart/mixed, with a boundary")?.trim_matches('"');
    let inner = body
        .split_once(&format!("--{boundary}\r\n"))
        .and_then(|(_, rest)| Some(rest.split_once(&format!("\r\n--{boundary}--"))?.0));
    Ok(inner.ok_or("A boundary is missing")?.split(&format!("\r\n--{boundary}\r\n")).collect())
}

pub(crate) fn join(boundary: &str, parts: &[String]) -> (String, String) {
    let parts: String = parts.iter().map(|part| format!("--{boundary}\r\n{part}\r\n")).collect();
    (format!("multipart/mixed; boundary={boundary}"), format!("{parts}--{boundary}--\r\n"))
}

pub(crate) fn head_and_body(mut text: &str) -> Result<(HeaderMap, &str), String> {
    let mut headers = HeaderMap::new();
    loop {
        let (line, rest) = text.split_once("\r\n").ok_or("The headers do not end in an empty line")?;
        if line.is_empty() {
            return Ok((headers, rest));
        }
        let parsed = line
            .split_once(':')
            .and_then(|(name, value)| Some((name.parse::<HeaderName>().ok()?, value.trim().parse().ok()?)));
        let (name, value) = parsed.ok_or_else(|| format!("'{line}' is no header"))?;
        headers.append(name, value);
        text = rest;
    }
}

/// The part that answers one request, whose `Content-ID` it repeats.
pub(crate) fn answer_part(id: Option<&str>, reply: &Reply) -> String {
    let id = id.map(|id| format!("Content-ID: {id}\r\n")).unwrap_or_default();
    let status = StatusCode::from_u16(reply.status).expect("the service's statuses are valid");
    let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let message = format!("HTTP/1.1 {status}\r\n{headers}\r\n{}", String::from_utf8_lossy(&reply.body));
    format!("Content-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n{id}\r\n{message}")
}

/// The part that holds the answers of a change set.
pub(crate) fn change_set_part(boundary: &str, answers: &[String]) -> String {
    let (content_type, body) = join(boundary, answers);
    format!("Content-Type: {content_type}\r\n\r\n{body}")
}
