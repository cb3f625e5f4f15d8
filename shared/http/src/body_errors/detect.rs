//! The members by which APIs report an error, and when such a member is only a field of a record.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::json;
use crate::paging::fold;

type Members = Map<String, Value>;

const ERRORS: &[&str] = &["error", "errors", "odataerror", "fault", "faults", "faultstring", "validationerrors"];
const ERROR_CODES: &[&str] = &["errorcode", "errcode"];
const ERROR_DETAILS: &[&str] = &[
    "exception",
    "exceptions",
    "exceptionmessage",
    "errormessage",
    "errormessages",
    "errormsg",
    "errmsg",
    "haserror",
    "haserrors",
    "iserror",
];
const SUCCESS_FLAGS: &[&str] = &["success", "ok", "succeeded", "successful", "issuccess", "issuccessful"];
const STATUSES: &[&str] = &["status", "result", "outcome", "ack", "stat", "resultcode", "statuscode"];
const SEVERITIES: &[&str] = &["type", "severity", "level"];
const FAILED: &[&str] = &["error", "err", "fail", "failed", "failure", "rejected", "refused", "invalid", "nok", "ko"];
/// What stands in a member such as `errorCode` when there is no error.
const NO_ERROR: &[&str] = &["", "0", "false", "null", "none", "ok", "success", "noerror"];
const EXPLANATIONS: &[&str] = &["message", "messages", "msg", "reason", "detail"];
/// Members that hold the result or speak of it, and are no part of a record.
const WRAPPERS: &[&str] = &[
    "data",
    "result",
    "results",
    "response",
    "responses",
    "status",
    "meta",
    "header",
    "envelope",
    "body",
    "methodresponse",
    "return",
];
const BOOKKEEPING: &[&str] = &["id", "code", "timestamp", "time", "requestid", "traceid", "jsonrpc", "version"];

/// Which parts of a reply are searched.
pub(super) enum SearchArea<'a> {
    /// In the answer to a write: all but the inside of records.
    Anywhere,
    /// In the answer to a read: the objects on the way to these paths, and wrappers beside them.
    AroundRows(Vec<&'a [&'a str]>),
}

pub(super) struct ReportedError<'a> {
    pub(super) name: &'a str,
    pub(super) value: &'a Value,
    /// The object that has the member.
    pub(super) holder: &'a Value,
    /// Whether the member is unlikely to be just a field of a record.
    pub(super) is_certain: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Indicator {
    /// `error`, `userErrors`, `fault`
    Error,
    /// `success: false`, `errorCode`
    Flag,
    /// `status: failed`, which many orders and payments have too.
    Status,
}

/// The fields of the request, at any depth, which an answer may repeat.
#[derive(Default)]
pub(super) struct SentFields {
    fields: HashSet<(String, String)>,
    /// Whether the request had a body. If not, a record in the reply cannot be recognised as an echo.
    has_body: bool,
}

impl SentFields {
    pub(super) fn of(body: Option<&Value>, more: &Value) -> Self {
        let mut sent = Self { fields: HashSet::new(), has_body: body.is_some() };
        body.into_iter().chain([more]).for_each(|value| sent.add("", value));
        sent
    }

    fn add(&mut self, name: &str, value: &Value) {
        match value {
            Value::Object(members) => members.iter().for_each(|(name, value)| self.add(name, value)),
            Value::Array(items) => items.iter().for_each(|item| self.add(name, item)),
            Value::Null => {}
            scalar => drop(self.fields.insert(field(name, scalar))),
        }
    }

    fn has(&self, name: &str, value: &Value) -> bool {
        match value {
            Value::Object(members) => members.iter().all(|(name, value)| value.is_null() || self.has(name, value)),
            Value::Array(items) => items.iter().all(|item| self.has(name, item)),
            scalar => self.fields.contains(&field(name, scalar)),
        }
    }

    fn repeated_in(&self, members: &Members) -> usize {
        members.iter().filter(|(name, value)| !is_nested(value) && self.has(name, value)).count()
    }
}

fn field(name: &str, scalar: &Value) -> (String, String) {
    (fold(name), json::plain(scalar).trim().to_lowercase())
}

pub(super) fn find<'a>(document: &'a Value, area: &SearchArea, sent: &SentFields) -> Option<ReportedError<'a>> {
    let is_write = matches!(area, SearchArea::Anywhere);
    let says_no = match document {
        Value::Bool(done) => !done,
        Value::String(text) => is_error_text(text),
        _ => false,
    };
    if is_write && says_no {
        return Some(ReportedError { name: "", value: document, holder: document, is_certain: true });
    }
    search(document, area, sent, false)
}

/// Such as `ERROR: no licence`, or what PHP prints when it crashes, but not `Failed: 0`.
fn is_error_text(text: &str) -> bool {
    let (heading, rest) = text.split_once([':', '!', '\n']).unwrap_or((text, ""));
    let words: Vec<_> = heading.split_whitespace().collect();
    let names_error = words.last().is_some_and(|last| is_among(last, FAILED) || fold(last).ends_with("exception"));
    let denies_it = rest.split([',', ' ']).find(|word| !word.is_empty()).is_some_and(|word| is_among(word, NO_ERROR))
        || words.iter().any(|word| is_among(word, &["no", "0", "without"]));
    (names_error && words.len() <= 3 && !denies_it) || text.contains("Fatal error")
}

/// `is_part` says that the object is a member of one with an id, as a payment is of its order.
fn search<'a>(holder: &'a Value, area: &SearchArea, sent: &SentFields, is_part: bool) -> Option<ReportedError<'a>> {
    let is_write = matches!(area, SearchArea::Anywhere);
    let members = match holder {
        Value::Object(members) => members,
        Value::Array(items) if is_write => return items.iter().find_map(|item| search(item, area, sent, false)),
        _ => return None,
    };
    let repeated = sent.repeated_in(members);
    let has_id = members.iter().any(|(name, id)| name.eq_ignore_ascii_case("id") && is_significant(id));
    let is_own = |name: &&String| ![BOOKKEEPING, WRAPPERS, SUCCESS_FLAGS, ERRORS].iter().any(|it| is_among(name, it));
    let repeats_request = repeated >= 2 || (has_id && repeated > 0 && repeated == sent.fields.len());
    let leads_to_rows = matches!(area, SearchArea::AroundRows(paths) if paths.iter().any(|path| !path.is_empty()));
    let is_record = !leads_to_rows && (repeats_request || (has_id && members.keys().filter(is_own).count() >= 2));
    let explains =
        |(name, text): (&String, _)| is_among(name, EXPLANATIONS) && is_significant(text) && !sent.has(name, text);
    let is_explained = members.iter().any(explains);

    let report = |(name, value): (&'a String, &'a Value)| {
        let indicator = indicator(&fold(name), value, members, is_write, is_explained)?;
        let is_echo = sent.has(name, value) && ((is_record && repeats_request) || !is_explained);
        let may_be_field = indicator == Indicator::Status
            || (indicator == Indicator::Flag && !(is_write && (sent.has_body || repeats_request)));
        let is_field = (may_be_field && is_record) || (indicator == Indicator::Status && is_part);
        let is_excused = is_echo || (is_field && !is_explained) || (name == "code" && is_record && repeats_request);
        (!is_excused).then_some(ReportedError { name, value, holder, is_certain: !is_record })
    };
    let look_inside = |(name, inner): (&'a String, &'a Value)| match area {
        SearchArea::Anywhere if is_record && !is_among(name, WRAPPERS) => None,
        SearchArea::Anywhere => search(inner, area, sent, (has_id || is_part) && !is_among(name, WRAPPERS)),
        SearchArea::AroundRows(paths) => {
            let onward: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(&[name.as_str()])).collect();
            let is_judged = match &onward[..] {
                // Remote function calls list their messages under this name.
                [] if name == "RETURN" => return search(inner, &SearchArea::Anywhere, sent, false),
                [] => !is_record && is_among(name, WRAPPERS),
                paths => paths.iter().all(|path| !path.is_empty()),
            };
            is_judged.then(|| search(inner, &SearchArea::AroundRows(onward), sent, false))?
        }
    };
    members.iter().find_map(report).or_else(|| members.iter().find_map(look_inside))
}

fn indicator(name: &str, value: &Value, beside: &Members, is_write: bool, is_explained: bool) -> Option<Indicator> {
    if ERRORS.contains(&name) || name.ends_with("usererrors") {
        return is_significant(value).then_some(Indicator::Error);
    }
    if ERROR_CODES.contains(&name) {
        let is_http_success = json::plain(value).parse().is_ok_and(|code: u16| (200..300).contains(&code));
        return (is_significant(value) && !is_http_success && !states_success(beside)).then_some(Indicator::Flag);
    }
    if ERROR_DETAILS.contains(&name) {
        return is_significant(value).then_some(Indicator::Flag);
    }
    if is_write && counts_failures(name) {
        return is_significant(value).then_some(Indicator::Status);
    }
    if is_nested(value) {
        return None;
    }
    let word = || json::plain(value);
    if SUCCESS_FLAGS.contains(&name) {
        return is_among(&word(), &["false", "0", "no", "n"]).then_some(Indicator::Flag);
    }
    let is_http_error = || is_explained && word().parse().is_ok_and(|code: u16| (400..600).contains(&code));
    let is_no = *value == false && (is_explained || (is_write && name == "result"));
    let fails = match name {
        "code" => is_http_error(),
        // In a remote function call's numbered messages, `E` is an error, and `A` and `X` are aborts.
        _ if SEVERITIES.contains(&name) => {
            let is_abort = beside.contains_key("NUMBER") && is_among(&word(), &["a", "x"]);
            is_explained && (is_abort || is_among(&word(), &["e", "error", "fatal"]))
        }
        _ => STATUSES.contains(&name) && (is_among(&word(), FAILED) || is_no || is_http_error()),
    };
    fails.then_some(Indicator::Status)
}

/// Some APIs put a code of their own for success, such as `S000`, in `errorCode`.
fn states_success(members: &Members) -> bool {
    members.iter().filter(|(_, value)| !is_nested(value)).any(|(name, value)| {
        let word = json::plain(value);
        (is_among(name, SUCCESS_FLAGS) && is_among(&word, &["true", "1"]))
            || ([ERROR_DETAILS, EXPLANATIONS].iter().any(|it| is_among(name, it))
                && is_among(&word, &["success", "ok"]))
    })
}

/// Such as `failed`, `failedCount`, `num_errors` and `rejectedRecords`.
fn counts_failures(name: &str) -> bool {
    let name = ["num", "total"].iter().find_map(|start| name.strip_prefix(start)).unwrap_or(name);
    let name = ["count", "records", "items", "rows"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    ["failed", "failure", "failures", "error", "errors", "rejected"].contains(&name)
}

/// Whether it is more than null, false, zero, empty, a word for "no error", or a warning.
pub(crate) fn is_significant(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_ascii() || !(is_among(text, NO_ERROR) || text.bytes().all(|it| it == b'0')),
        Value::Array(items) => items.iter().any(is_significant),
        Value::Object(members) => {
            let is_mild = |level: &Value| level.as_str().is_some_and(|it| is_among(it, &["warning", "warn", "info"]));
            let is_warning = members.iter().any(|(name, level)| is_among(name, SEVERITIES) && is_mild(level));
            !is_warning && members.values().any(is_significant)
        }
    }
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.contains(&fold(word).as_str())
}

fn is_nested(value: &Value) -> bool {
    value.is_object() || value.is_array()
}
