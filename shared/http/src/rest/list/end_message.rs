//! Tells by its words whether a reply without rows means the end of the list, or a limit to paging.

use serde_json::Value;

use super::empty::MOST_BYTES;
use crate::Reply;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum EndMessage {
    NoMore,
    /// The source gives only so much, whatever it holds.
    Limit,
    /// It names a highest page, which may be the last one or a limit.
    Bound,
    /// An offset must be a multiple of the page size.
    Misaligned,
    Unclear,
}

const MISALIGNED: &str = "multiple of,multiples of,divisible,aligned,increments of";
const LIMIT: &str = "limit,limits,limited,window,quota,connection,connections,cursor,cursors,scroll,search after,deep,\
    depth,too large,too many,too big,too high,too far,only,up to,capped,restricted,upgrade,narrow,refine,supported";
const BOUND: &str = "max,maximum,exceed,exceeds,exceeded,at most,more than,less than,greater than,larger than,\
    allowed,permitted,between";
const ROWS: &str = "results,records,rows,items,entries,documents,hits,offset";
const NO_ROWS: &str = "no more,no record,no records,no result,no results,no data found,no row,no rows,no item,\
    no items,no entries,no change,no changes,no new,nothing found";
/// Phrases that compare the request with the size of the list.
const PAST_EXTENT: &str = "number of pages,total pages,pages available,available pages,page s available,last page,\
    past the end,beyond the end,end of";
/// Sources say these of a limit too, and then explain it.
const NO_PAGE: &str = "out of range,out of bounds,invalid page,page not found,no such page,does not exist";
/// A message that has no other words explains nothing more.
const PLAIN: &str = "a an the this that is was are has have been you your of out in for to no not such does exist \
    found invalid range bounds page pages s number index offset value parameter current requested specified given \
    provided request bad error errors one or more validation occurred rest post total available last past beyond \
    end list results data reached larger greater higher than exceeds there sorry exception";

impl EndMessage {
    pub(super) fn of(reply: &Reply) -> Self {
        let texts = texts(reply);
        let is_in = |text: &str, phrases: &str| phrases.split(',').any(|phrase| text.contains(&format!(" {phrase} ")));
        let has = |phrases: &str| texts.iter().any(|text| is_in(text, phrases));
        let is_plain = |word: &str| word.parse::<u64>().is_ok() || PLAIN.split(' ').any(|plain| plain == word);
        let has_only = |phrases: &str| {
            // Labels such as "Unprocessable Entity" are no explanation.
            let telling = texts.iter().filter(|text| text.split_whitespace().count() > 2 || is_in(text, phrases));
            has(phrases) && telling.flat_map(|text| text.split_whitespace()).all(is_plain)
        };
        if has(MISALIGNED) {
            Self::Misaligned
        } else if has(LIMIT) {
            Self::Limit
        } else if has_only(PAST_EXTENT) {
            Self::NoMore
        } else if has(BOUND) {
            if has(ROWS) { Self::Limit } else { Self::Bound }
        } else if has(NO_ROWS) || has_only(NO_PAGE) {
            Self::NoMore
        } else {
            Self::Unclear
        }
    }
}

/// Each as words in lower case, with a space on both sides.
fn texts(reply: &Reply) -> Vec<String> {
    let mut found = Vec::new();
    let start = String::from_utf8_lossy(&reply.body[..reply.body.len().min(MOST_BYTES)]);
    match serde_json::from_str(&start) {
        Ok(document) => collect(&document, reply.status.is_client_error(), &mut found),
        Err(_) if start.trim_start().starts_with('<') => {
            let elements = start.split('<').filter(|it| !it.starts_with("script") && !it.starts_with("style"));
            found.extend(elements.filter_map(|element| Some(words(element.split_once('>')?.1))));
        }
        // A long reply that is no refusal is a page, with much beside its rows.
        Err(_) if reply.status.is_success() => {}
        Err(_) => found.push(words(&start)),
    }
    found
}

fn collect(value: &Value, is_refusal: bool, found: &mut Vec<String>) {
    match value {
        // Outside a refusal, a single word is a value such as `"type": "cursor"`.
        Value::String(text) if is_refusal || text.contains(' ') || text.to_lowercase().starts_with("no") => {
            found.push(words(text));
        }
        Value::Array(items) => items.iter().for_each(|item| collect(item, is_refusal, found)),
        Value::Object(members) => {
            let bounds = members.keys().filter(|name| is_refusal && name.starts_with("max"));
            found.extend(bounds.map(|name| words(name)));
            members.values().for_each(|member| collect(member, is_refusal, found));
        }
        _ => {}
    }
}

/// Leaves out addresses, ids and times. `pageSize` and `page_size` are two words.
fn words(text: &str) -> String {
    let is_code = |token: &str| {
        let has_digit = token.contains(|character: char| character.is_ascii_digit());
        token.starts_with('/') || token.contains("://") || token.contains('=') || (has_digit && token.len() > 15)
    };
    let mut spaced = String::new();
    for token in text.split([' ', '\n', '\t', '"']).filter(|token| !is_code(token)) {
        let mut before = ' ';
        spaced.push(' ');
        for character in token.chars() {
            if before.is_lowercase() && character.is_uppercase() {
                spaced.push(' ');
            }
            spaced.push(if character.is_alphanumeric() { character.to_ascii_lowercase() } else { ' ' });
            before = character;
        }
    }
    format!(" {} ", spaced.split_whitespace().collect::<Vec<_>>().join(" "))
}
