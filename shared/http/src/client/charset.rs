//! The character set that a body declares.

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// By the `charset` of its content type, or else by its XML declaration.
pub(crate) fn declared(content_type: Option<&str>, body: &[u8]) -> Option<&'static Encoding> {
    let in_header = content_type.and_then(|label| value_after(&label.to_ascii_lowercase(), "charset"));
    let in_body = || {
        let declaration = body.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
        value_after(str::from_utf8(declaration).ok()?, "encoding")
    };
    in_header.or_else(in_body)
}

fn value_after(text: &str, name: &str) -> Option<&'static Encoding> {
    let value = text.split_once(name)?.1.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
    Encoding::for_label_no_replacement(value.split([';', ' ', '"', '\'']).next()?.as_bytes())
}

/// The body in UTF-8. One that is not valid in its own character set stays as it is, and fails where it is read.
pub(super) fn decode(content_type: Option<&str>, body: Bytes) -> Bytes {
    let (encoding, text) = match Encoding::for_bom(&body) {
        Some((encoding, mark)) => (encoding, &body[mark..]),
        None => match declared(content_type, &body).map(|label| actual(label, &body)) {
            Some(encoding) if encoding != UTF_8 => (encoding, &body[..]),
            _ => return body,
        },
    };
    let decoded = encoding.decode_without_bom_handling_and_without_replacement(text).map(|text| text.into_owned());
    decoded.map_or(body, Bytes::from)
}

/// Servers put their default label on UTF-8, which text in the labelled character set practically never is.
fn actual(label: &'static Encoding, body: &[u8]) -> &'static Encoding {
    let is_wide = label == UTF_16LE || label == UTF_16BE;
    match body {
        [0, ..] if is_wide => UTF_16BE,
        [_, 0, ..] if is_wide => UTF_16LE,
        _ if (is_wide || label.is_single_byte()) && str::from_utf8(body).is_ok() => UTF_8,
        _ => label,
    }
}
