//! A `body` that is text in another format than JSON. It goes as it is written, and a value in it stays a value.

use std::error::Error;
use std::fmt::Write;

use encoding_rs::{Encoding, UTF_8};
use erpsync_config::{Scope, Template};
use serde_json::Value;
use url::form_urlencoded;

use crate::client::charset;
use crate::json;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Xml,
    Form,
    Csv,
    /// JSON lines and GraphQL, whose text is quoted as in JSON.
    Quoted,
    Plain,
}

impl Format {
    /// `None` for JSON.
    pub(super) fn of(content_type: &str) -> Option<Self> {
        let essence = content_type.split(';').next()?.trim().to_ascii_lowercase();
        Some(match essence.rsplit(['/', '+']).next()? {
            "x-ndjson" | "ndjson" | "jsonl" | "graphql" => Self::Quoted,
            subtype if subtype.contains("json") => return None,
            "xml" | "html" => Self::Xml,
            "x-www-form-urlencoded" => Self::Form,
            "csv" | "tab-separated-values" => Self::Csv,
            _ => Self::Plain,
        })
    }

    /// `written` is the template's own text. If that is one `${…}`, its value is the whole document.
    pub(super) fn body(
        self,
        (written, template): &(String, Template),
        content_type: &str,
        scope: &Scope,
    ) -> Result<Vec<u8>, Box<dyn Error>> {
        let encoding = charset::declared(Some(content_type), written.as_bytes()).unwrap_or(UTF_8);
        let text = if template.is_expression() {
            template.text(scope)?
        } else {
            template.escaped(scope, |before, value| self.escape(before, value, encoding))?
        };
        Ok(encode(&text, charset::declared(Some(content_type), text.as_bytes()).unwrap_or(UTF_8))?)
    }

    fn escape(self, before: &str, value: &Value, encoding: &'static Encoding) -> Result<String, String> {
        let text = if value.is_null() { String::new() } else { json::plain(value) };
        let line = before.rsplit('\n').next().unwrap_or_default();
        Ok(match self {
            Self::Xml => xml(before, &text, encoding != UTF_8)?,
            Self::Form => form_urlencoded::byte_serialize(&encode(&text, encoding)?).collect(),
            Self::Csv if before.matches('"').count() % 2 == 1 => text.replace('"', "\"\""),
            Self::Csv if !text.contains([',', ';', '\t', '"', '\r', '\n']) => text,
            Self::Csv if line.is_empty() || line.ends_with([',', ';', '\t']) => {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            Self::Csv => return Err("a value would end its CSV field; put the whole field in double quotes".into()),
            Self::Quoted if line.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1 => {
                let quoted = Value::from(text).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            }
            Self::Quoted => value.to_string(),
            Self::Plain => text,
        })
    }
}

fn xml(before: &str, text: &str, only_ascii: bool) -> Result<String, String> {
    let is_in_cdata = before.rfind("<![CDATA[") > before.rfind("]]>");
    let is_in_tag = !is_in_cdata && before.rfind('<') > before.rfind('>');
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&apos;",
            '\n' | '\t' if !is_in_tag => escaped.push(character),
            '\0'..='\u{8}' | '\u{b}' | '\u{c}' | '\u{e}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => {
                return Err(format!("a value holds U+{:04X}, which XML cannot carry", u32::from(character)));
            }
            _ if character.is_ascii_control() || (only_ascii && !character.is_ascii()) => {
                let _ = write!(escaped, "&#{};", u32::from(character));
            }
            _ => escaped.push(character),
        }
    }
    let fits_cdata = !text.contains("]]>") && !text.ends_with(']') && !before.ends_with(']');
    Ok(match is_in_cdata {
        true if fits_cdata && (!only_ascii || text.is_ascii()) => text.to_owned(),
        true => format!("]]>{escaped}<![CDATA["),
        false => escaped,
    })
}

fn encode(text: &str, encoding: &'static Encoding) -> Result<Vec<u8>, String> {
    match encoding.encode(text) {
        (bytes, used, false) if used == encoding => Ok(bytes.into_owned()),
        _ => Err(format!("the body cannot be written in {}; declare `charset=utf-8`", encoding.name())),
    }
}
