//! Reads single values, and lists of them.

use std::collections::HashSet;
use std::time::Duration;

use erpsync_core::config::{JsonPath, Source};
use granit_parser::ScalarKind;
use jiff::tz::TimeZone;

use crate::suggest;
use crate::system::{Content, Node, Reader};

const DAY: u64 = 24 * 60 * 60;

impl Reader<'_> {
    /// Any scalar, as written. Only quotes keep blanks at its ends.
    pub fn text(&mut self, node: &Node) -> Option<String> {
        match &node.content {
            Content::Scalar(text, ScalarKind::SingleQuoted | ScalarKind::DoubleQuoted) => Some(text.to_string()),
            Content::Scalar(text, _) => Some(text.trim().into()),
            Content::Null => self.refuse(node, "the value is missing", "give one, or remove this"),
            _ => self.refuse(node, "expected one value here", "quote text that has brackets or `: ` in it"),
        }
    }

    /// Text that is not empty and is not computed.
    pub fn literal(&mut self, node: &Node) -> Option<String> {
        let text = self.text(node)?;
        if text.trim().is_empty() {
            self.refuse(node, "the value is empty", "give one, or remove this")
        } else if text.contains("${") {
            self.refuse(node, "this value cannot be computed", "write it without `${…}`")
        } else {
            Some(text)
        }
    }

    /// One name, or a list of different ones.
    pub(super) fn names(&mut self, node: &Node) -> Option<Vec<String>> {
        let mut seen = HashSet::new();
        let mut name = |item: &Node| {
            let name = self.literal(item)?;
            if seen.insert(name.clone()) {
                return Some(name);
            }
            self.refuse(item, format!("`{name}` is listed twice"), "remove one")
        };
        let names: Vec<_> = node.items().iter().map(&mut name).collect();
        names.into_iter().collect()
    }

    /// Like [`Self::names`], for fields: `a, b` without brackets would name one field that no row has.
    pub fn fields(&mut self, node: &Node) -> Option<Vec<String>> {
        if node.scalar().is_some_and(|text| text.contains(',') && !text.contains('(')) {
            return self.refuse(node, "this is one name with a comma in it", "write a list, as in `[a, b]`");
        }
        self.names(node)
    }

    pub(super) fn choice<T: Copy>(&mut self, node: &Node, choices: &[(&str, T)]) -> Option<T> {
        let written = self.text(node)?.trim().to_lowercase();
        if let Some((_, choice)) = choices.iter().find(|(name, _)| *name == written) {
            return Some(*choice);
        }
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        self.refuse(node, "this is not one of the choices", suggest::choose_from(&written, &names))
    }

    pub(super) fn boolean(&mut self, node: &Node) -> Option<bool> {
        self.choice(node, &[("true", true), ("false", false)])
    }

    pub fn duration(&mut self, node: &Node) -> Option<Duration> {
        let seconds = seconds(&self.text(node)?.trim().to_lowercase()).filter(|seconds| *seconds <= 365 * DAY);
        let help = "write a whole number and a unit, as in `90s`, `5m`, `2h` or `1d`";
        seconds.map(Duration::from_secs).or_else(|| self.refuse(node, "expected a duration of at most 365d", help))
    }

    /// A percentage, in hundredths.
    pub(super) fn percentage(&mut self, node: &Node) -> Option<u32> {
        let share = hundredths(self.text(node)?.trim()).filter(|share| *share <= Source::ALL_DELETES);
        let help = "write one from `0%` to `100%`, with at most two decimals";
        share.or_else(|| self.refuse(node, "expected a percentage", help))
    }

    pub(super) fn timezone(&mut self, node: &Node) -> Option<String> {
        let written = self.literal(node)?;
        if let Some(name) = TimeZone::get(&written).ok().as_ref().and_then(TimeZone::iana_name) {
            return Some(name.into());
        }
        let zones: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let help = match suggest::closest(&written, &zones.iter().map(String::as_str).collect::<Vec<_>>()) {
            Some(zone) => format!("did you mean `{zone}`?"),
            None => "use an IANA name, such as `Europe/Amsterdam` or `UTC`".into(),
        };
        self.refuse(node, format!("there is no time zone `{written}`"), help)
    }

    pub(super) fn json_path(&mut self, node: &Node) -> Option<JsonPath> {
        let text = self.literal(node)?;
        let path: JsonPath = match text.strip_prefix('/') {
            Some(pointer) => pointer_steps(pointer),
            None => text.split('.').map(str::to_owned).collect(),
        };
        if path.iter().any(String::is_empty) || text.starts_with("$.") {
            let help = "write `a.b`, or `/a/b` if a name has a dot in it; the whole needs no path";
            return self.refuse(node, "this is not a path of field names", help);
        }
        Some(path)
    }
}

/// The names in a JSON pointer, given without its first `/`.
pub(super) fn pointer_steps(pointer: &str) -> JsonPath {
    pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

fn seconds(text: &str) -> Option<u64> {
    let units = [("s", 1), ("m", 60), ("h", 60 * 60), ("d", DAY)];
    let with_unit = |(unit, seconds)| text.strip_suffix(unit)?.trim_end().parse::<u64>().ok()?.checked_mul(seconds);
    units.into_iter().find_map(with_unit).or((text == "0").then_some(0))
}

fn hundredths(text: &str) -> Option<u32> {
    let number = text.strip_suffix('%')?.trim_end();
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    (!whole.is_empty() && fraction.len() <= 2).then(|| format!("{whole}{fraction:0<2}").parse().ok())?
}
