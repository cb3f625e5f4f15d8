//! The cause of an error: its text without what is particular to one record, so that like errors are equal.

use std::collections::HashSet;
use std::ops::Range;

use futures::future::try_join_all;

use super::EntryView;
use crate::base::{Config, Key, Layer, Result, Route, Value, json};
use crate::dispatcher::Engine;
use crate::records::{EntryStatus, PartitionRef};
use crate::workers::planning::{DesiredState, Planner};

const GAP: &str = "…";
const MOST_CHARACTERS: usize = 1000;
const ROWS_AT_ONCE: usize = 100;

impl Engine {
    pub(super) async fn refine_causes(&self, config: &Config, route: &str, items: &mut [EntryView]) {
        let mut quoting: Vec<&mut EntryView> = items.iter_mut().filter(|entry| entry.may_quote_values()).collect();
        for entries in quoting.chunks_mut(ROWS_AT_ONCE) {
            // The queue is needed most when something is broken, so it is listed even if rows cannot be read.
            if let Err(error) = self.refine_together(config, route, entries).await {
                tracing::warn!(%error, "errors are grouped without their rows");
                break;
            }
        }
    }

    async fn refine_together(&self, config: &Config, route: &str, entries: &mut [&mut EntryView]) -> Result<()> {
        let groups: Vec<_> = entries.chunk_by_mut(|a, b| a.partition == b.partition).collect();
        let partitions: Vec<String> = groups.iter().map(|group| group[0].partition.clone()).collect();
        let places: Vec<PartitionRef<'_>> =
            partitions.iter().map(|partition| PartitionRef { route, partition }).collect();
        let (layers, mut refining) = (self.ready_layers_of(&places).await?, Vec::new());
        for ((place, layers), group) in places.iter().zip(&layers).zip(groups) {
            refining.push(self.refine_in_partition(config, *place, layers, group));
        }
        try_join_all(refining).await.map(drop)
    }

    async fn refine_in_partition(
        &self,
        config: &Config,
        place: PartitionRef<'_>,
        layers: &[Layer],
        entries: &mut [&mut EntryView],
    ) -> Result<()> {
        let keys: Vec<Key> = entries.iter().map(|entry| entry.key.clone()).collect();
        let rows = self.replica.find(layers, &keys).await?;
        let mut planned = match Planner::new(self, config, place).await? {
            Some(planner) => planner.all(&rows).await?.into_iter(),
            None => Default::default(),
        };
        for (entry, row) in entries.iter_mut().zip(rows) {
            let desired = planned.next().map(|planned| planned.desired);
            let row = row.and_then(|row| serde_json::from_slice::<Value>(row.json()).ok());
            let payload = if let Some(DesiredState::Payload(payload)) = &desired { Some(&payload.whole) } else { None };
            entry.refine_cause(&config.routes[place.route], row.as_ref(), payload);
        }
        Ok(())
    }
}

impl EntryView {
    /// Whether its error comes from a rule, the mapping or the target, any of which may quote the record.
    fn may_quote_values(&self) -> bool {
        use EntryStatus::{ChildrenNotSynced, Held, IdInUse, ParentNotSynced};
        self.error.is_some() && !matches!(self.status, ParentNotSynced | ChildrenNotSynced | IdInUse | Held)
    }

    pub(super) fn refine_cause(&mut self, route: &Route, row: Option<&Value>, payload: Option<&Value>) {
        if self.may_quote_values() {
            let documents: Vec<&Value> = row.into_iter().chain(payload).collect();
            let map = json!(route.map).to_string();
            self.cause = self.error.as_ref().map(|error| cause(error, &self.key, &documents, &map));
        }
    }
}

/// `documents` are the record's row and payload. Their values are cut out of the error, but not their field names, nor
/// literals of the `map` such as the code of an attribute.
pub(super) fn cause(error: &str, key: &Key, documents: &[&Value], map: &str) -> String {
    let mut own =
        QuotedValues { error, map, words: words(error).collect(), values: Vec::new(), fields: HashSet::new() };
    own.find(key.as_str());
    documents.iter().for_each(|document| own.find_all(document));
    let (urls, keys) = (urls(error), keys_of_others(error));
    let named = tokens(error).filter(|token| own.is_number_or_id(token));
    let mut gaps: Vec<Range<usize>> = named.chain(own.values.iter().cloned()).collect();
    gaps.retain(|gap| !is_code(error, gap, &urls));
    gaps.extend(urls.into_iter().chain(keys));
    gaps.sort_by_key(|gap| gap.start);
    let (mut text, mut at) = (String::new(), 0);
    for gap in gaps {
        let between = &error[at..gap.start.max(at)];
        // A list or a time is one gap, however many parts it has.
        if !(text.ends_with(GAP) && between.chars().all(|it| " ,.:/|+-_\"'".contains(it))) {
            text += between.strip_suffix('-').filter(|rest| !rest.ends_with(char::is_alphanumeric)).unwrap_or(between);
            text += GAP;
        }
        at = at.max(gap.end);
    }
    text.chars().chain(error[at..].chars()).take(MOST_CHARACTERS).collect()
}

struct QuotedValues<'a> {
    error: &'a str,
    map: &'a str,
    words: Vec<Range<usize>>,
    values: Vec<Range<usize>>,
    fields: HashSet<&'a str>,
}

impl<'a> QuotedValues<'a> {
    fn find_all(&mut self, document: &'a Value) {
        match document {
            Value::String(text) if !self.map.contains(&document.to_string()) => self.find(text),
            Value::Array(items) => items.iter().for_each(|item| self.find_all(item)),
            Value::Object(members) => {
                self.fields.extend(members.keys().map(String::as_str));
                members.values().for_each(|member| self.find_all(member));
            }
            _ => {}
        }
    }

    /// Finds the value in the error word by word, so that `Big Anvil` is also found as `big-anvil`.
    fn find(&mut self, value: &str) {
        let desired: Vec<&str> = words(value).take(self.words.len() + 1).map(|word| &value[word]).collect();
        // Or else `No`, and the countries `IS` and `CAN`, would be found in most errors.
        let in_any_case = value.len() > 3 || (value.len() == 3 && value.contains(char::is_lowercase));
        let is_same = |(word, desired): (&Range<usize>, &&str)| {
            let word = &self.error[word.clone()];
            word == *desired || (in_any_case && word.eq_ignore_ascii_case(desired))
        };
        if let Some(last) = desired.len().checked_sub(1) {
            let found = self.words.windows(desired.len()).filter(|run| run.iter().zip(&desired).all(is_same));
            self.values.extend(found.map(|run| run[0].start..run[last].end));
        }
    }

    /// Names from the configuration stand in backticks, and may hold digits as a field's name may.
    fn is_number_or_id(&self, token: &Range<usize>) -> bool {
        let text = &self.error[token.clone()];
        let is_name = || self.fields.contains(text) || self.error[..token.start].matches('`').count() % 2 == 1;
        text.contains(|it: char| it.is_ascii_digit()) && !is_name()
    }
}

fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    runs(text, |it| it.is_alphanumeric() || it == '_')
}

/// Hyphens join, since a part of a UUID may have no digit.
fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    runs(text, |it| it.is_alphanumeric() || it == '_' || it == '-')
}

fn runs(text: &str, belongs: fn(char) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].find(belongs)?;
        at = text[start..].find(|it| !belongs(it)).map_or(text.len(), |length| start + length);
        Some(start..at)
    })
}

fn urls(error: &str) -> Vec<Range<usize>> {
    let url = |run: Range<usize>| {
        let text = error[run.clone()].trim_end_matches([':', ',', '.']);
        Some(run.start + text.find("http://").or(text.find("https://"))?..run.start + text.len())
    };
    runs(error, |it| !it.is_whitespace() && it != '"').filter_map(url).collect()
}

/// The record that one waits for, or that owns its id, as in "`A-1` of route `items`".
fn keys_of_others(error: &str) -> Vec<Range<usize>> {
    let ends = error.match_indices("` of route `").chain(error.match_indices("` of partition `"));
    ends.filter_map(|(end, _)| Some(error[..end].rfind('`')? + 1..end)).collect()
}

/// The HTTP status after a URL, or the other system's own number for the error.
fn is_code(error: &str, token: &Range<usize>, urls: &[Range<usize>]) -> bool {
    let before = error[..token.start].trim_end();
    let is_status = token.len() == 3 && error[token.clone()].bytes().all(|it| it.is_ascii_digit());
    (is_status && urls.iter().any(|url| url.end + 1 == before.len()))
        || before.ends_with("(code")
        || before.ends_with("\"code\":")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_names_the_record_goes_and_what_names_the_fault_stays() {
        let row = json!({"Name": "Big Anvil", "Country": "IS", "Tags": ["Ünique", "Axe", "weight"], "address2": "422"});
        let cases = [
            ("PUT http://shop/p/anvil?a=b: 422 Unprocessable: no", "PUT …: 422 Unprocessable: no"),
            ("The name 'Big Anvil' is taken by 17, 18 and B-19", "The name '…' is taken by … and …"),
            ("URL key \"big-anvil\" of ANVIL exists (code -5002)", "URL key \"…\" of … exists (code -5002)"),
            (r#"{"code":31,"message":"IS is not Ünique"}"#, r#"{"code":31,"message":"… is not …"}"#),
            ("address2 is over 30 long, at 2031-05-06T10:00:30Z", "address2 is over … long, at …"),
            ("trace 0f8fad5b-dcba-469f-a165-70867728950e: -1.5 is low", "trace … is low"),
            ("required, but without a value: `line1`", "required, but without a value: `line1`"),
            ("waits for `hand tools` of route `level2` to", "waits for `…` of route `level2` to"),
            ("the target id 7 belongs to `saw` of partition `nl`", "the target id … belongs to `…` of partition `nl`"),
            ("the weight of axe is wrong", "the weight of … is wrong"),
            ("", ""),
        ];
        for (error, expected) in cases {
            assert_eq!(cause(error, &Key::new("anvil"), &[&row], r#"{"attribute_code":"weight"}"#), expected);
        }
    }
}
