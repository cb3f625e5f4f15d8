//! Keeps secrets out of messages and checkpoints, also when a system quotes them percent-encoded or JSON-escaped.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use super::urls;
use crate::lock;

const MAX_EXCERPT_BYTES: usize = 2_000;
/// Requests that carry an older token may still be under way, and a session may have several cookies.
const TOKENS_KEPT: usize = 12;

#[derive(Default)]
pub struct Scrubber {
    /// The order is the same in every process, since [`Masked`] refers to it.
    secrets: Vec<String>,
    tokens: Mutex<VecDeque<[String; 3]>>,
    /// Credentials that are written in the configuration. They are stored with it anyway, so they are not masked.
    written: Mutex<BTreeSet<String>>,
}

/// Text that may be stored: each secret in it is replaced by a reference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Masked(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Piece {
    Text(String),
    Plain(usize),
    Encoded(usize),
}

impl Scrubber {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        Self { secrets: secrets.into_iter().flat_map(|secret| forms(secret.trim())).collect(), ..Self::default() }
    }

    pub(crate) fn learn_written(&self, credentials: Vec<String>) {
        lock(&self.written).extend(credentials);
    }

    pub fn learn_token(&self, token: &str) {
        let mut tokens = lock(&self.tokens);
        if tokens.iter().all(|[known, ..]| known != token) {
            tokens.push_front(forms(token));
            tokens.truncate(TOKENS_KEPT);
        }
    }

    /// The start of `text` on one line, without secrets.
    pub fn scrub(&self, text: &str) -> String {
        self.scrub_up_to(text, MAX_EXCERPT_BYTES)
    }

    pub(super) fn scrub_up_to(&self, text: &str, most_bytes: usize) -> String {
        let (tokens, written) = (lock(&self.tokens), lock(&self.written));
        let hidden = || self.secrets.iter().chain(tokens.iter().flatten()).chain(written.iter());
        let mut shown = String::new();
        let mut rest = text.trim();
        while let Some(character) = rest.chars().next() {
            if shown.len() + character.len_utf8() > most_bytes {
                shown.push('…');
                break;
            }
            if let Some((_, length)) = longest_at_start(rest, hidden()) {
                shown.push_str("***");
                rest = &rest[length..];
                continue;
            }
            rest = &rest[character.len_utf8()..];
            if !character.is_control() {
                shown.push(character);
            } else if character.is_whitespace() && !shown.ends_with(' ') {
                shown.push(' ');
            }
        }
        shown
    }

    pub(crate) fn mask(&self, mut rest: &str) -> Masked {
        let mut pieces = Vec::new();
        while let Some(character) = rest.chars().next() {
            let secret = longest_at_start(rest, self.secrets.iter());
            match (secret, pieces.last_mut()) {
                (Some((index, length)), _) if rest[..length] == self.secrets[index] => pieces.push(Piece::Plain(index)),
                (Some((index, _)), _) => pieces.push(Piece::Encoded(index)),
                (None, Some(Piece::Text(text))) => text.push(character),
                (None, _) => pieces.push(Piece::Text(character.into())),
            }
            rest = &rest[secret.map_or(character.len_utf8(), |(_, length)| length)..];
        }
        Masked(pieces)
    }

    pub(crate) fn unmask(&self, masked: &Masked) -> String {
        let secret = |index: &usize| self.secrets.get(*index).map_or("", String::as_str);
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Plain(index) => secret(index).to_owned(),
            Piece::Encoded(index) => urls::encode(secret(index)),
        };
        masked.0.iter().map(text).collect()
    }
}

fn forms(secret: &str) -> [String; 3] {
    [secret.to_owned(), BASE64_STANDARD_NO_PAD.encode(secret), BASE64_URL_SAFE_NO_PAD.encode(secret)]
}

/// Which secret `text` starts with, and in how many bytes.
fn longest_at_start<'a>(text: &str, secrets: impl Iterator<Item = &'a String>) -> Option<(usize, usize)> {
    let length = |secret: &str| {
        let escaped = secret.chars().try_fold(0, |at, character| Some(at + spelling(&text[at..], character)?));
        escaped.or(text.starts_with(secret).then_some(secret.len())).filter(|&length| length > 0)
    };
    secrets.enumerate().filter_map(|(index, secret)| Some((index, length(secret)?))).max_by_key(|&(_, length)| length)
}

/// The length of `character` at the start of `text`: plain, percent-encoded or JSON-escaped. Encoders
/// differ in which characters they escape, so each character is matched by itself.
fn spelling(text: &str, character: char) -> Option<usize> {
    let starts_with = |escape: String| {
        text.get(..escape.len()).is_some_and(|start| start.eq_ignore_ascii_case(&escape)).then_some(escape.len())
    };
    let escaped = match text.bytes().next()? {
        b'%' => starts_with(character.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect()),
        b'+' if character == ' ' => Some(1),
        b'\\' => starts_with(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect())
            .or_else(|| match character {
                '"' | '\\' | '/' => starts_with(format!("\\{character}")),
                '\n' | '\r' | '\t' => starts_with(character.escape_default().to_string()),
                _ => None,
            }),
        _ => None,
    };
    escaped.or(text.starts_with(character).then_some(character.len_utf8()))
}
