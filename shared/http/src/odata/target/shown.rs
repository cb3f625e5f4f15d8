//! A record in the spelling of the payload that it is compared with.

use erpsync_core::fields::{FieldType, Typed};
use erpsync_core::source_time::SourceTime;
use jiff::tz::{Offset, TimeZone};
use serde_json::{Map, Value};

use crate::json;
use crate::odata::{EdmType, Service};

const BLANK_GUID: &str = "00000000-0000-0000-0000-000000000000";
/// Beyond it, lines are paired by their position only.
const MOST_COMPARISONS: usize = 250_000;

pub(super) struct Presenter<'a> {
    pub service: &'a Service,
    pub entity: &'a str,
}

impl Presenter<'_> {
    /// Only the fields of `sent`, or all of them if that is no object.
    pub(super) fn record(&self, held: &Value, sent: &Value) -> Result<Value, String> {
        let fields = held.as_object().ok_or("the record is no JSON object")?;
        let Some(sent) = sent.as_object() else { return Ok(held.clone()) };
        let mut shown = Map::new();
        for (name, sent) in sent {
            // Annotations, such as `Unit@odata.bind`, steer the write.
            let value = match fields.get(name) {
                _ if name.contains('@') || name == "__metadata" => sent.clone(),
                Some(held) => self.value(name, held, sent)?,
                None => continue,
            };
            shown.insert(name.clone(), value);
        }
        Ok(shown.into())
    }

    fn value(&self, field: &str, held: &Value, sent: &Value) -> Result<Value, String> {
        match (held, sent) {
            _ if held == sent => Ok(held.clone()),
            (Value::Object(_), _) if held.get("__deferred").is_some() => {
                Err(format!("the record has only a link in place of `{field}`, which was not expanded"))
            }
            (Value::Object(_), _) if held["results"].is_array() && sent.get("results").is_none() => {
                self.value(field, &held["results"], sent)
            }
            (Value::Object(_), _) => self.record(held, sent),
            (Value::Array(held), Value::Array(sent)) => self.lines(field, held, sent),
            _ => Ok(self.scalar(field, held, sent)),
        }
    }

    /// Each line is spelled as the sent one that it agrees with most. The others stay as they are.
    fn lines(&self, field: &str, held: &[Value], sent: &[Value]) -> Result<Value, String> {
        let reach = if held.len() * sent.len() > MOST_COMPARISONS { 1 } else { usize::MAX };
        let (mut unclaimed, mut shown, mut open) = (Vec::from_iter(held), Vec::new(), Vec::from_iter(sent));
        // Lines that agree wholly go first, so that a changed line takes no other's partner.
        for takes_any in [false, true] {
            for line in std::mem::take(&mut open) {
                let mut best: Option<(usize, usize, Value)> = None;
                for (at, candidate) in unclaimed.iter().enumerate().take(reach) {
                    let spelled = self.value(field, candidate, line)?;
                    let differing = differences(&spelled, line);
                    if best.as_ref().is_none_or(|(fewest, ..)| differing < *fewest) {
                        best = Some((differing, at, spelled));
                    }
                    if differing == 0 {
                        break;
                    }
                }
                match best.filter(|(differing, ..)| takes_any || *differing == 0 || reach == 1) {
                    Some((_, at, spelled)) => {
                        unclaimed.remove(at);
                        shown.push(spelled);
                    }
                    None => open.push(line),
                }
            }
        }
        if !self.service.dialect.adds_lines(field) {
            shown.extend(unclaimed.into_iter().cloned());
        }
        Ok(shown.into())
    }

    fn scalar(&self, field: &str, held: &Value, sent: &Value) -> Value {
        let Self { service, entity } = self;
        let is_member = || {
            let declared = service.known_metadata().and_then(|metadata| metadata.field(entity, field));
            matches!(declared, Some((EdmType::Prefixed(_), _)))
        };
        let decoded = service.dialect.decode_value(entity, field, held, sent);
        let held = decoded.as_ref().unwrap_or(held);
        let is_same = match (held, sent) {
            (_, Value::Null) => service.capabilities.has_no_nulls && is_default(held),
            (Value::String(held), Value::String(sent)) if sent.is_empty() => is_blank(held),
            (Value::String(held), Value::String(sent)) => {
                is_same_time(held, sent) || (held.eq_ignore_ascii_case(sent) && is_member())
            }
            _ => false,
        };
        if is_same {
            return sent.clone();
        }
        let epoch_date = held.as_str().filter(|text| text.starts_with("/Date(")).and_then(SourceTime::parse);
        match epoch_date {
            Some(time) if time.offset.is_some() => format!("{}Z", time.wall_clock_at(Offset::UTC)).into(),
            Some(time) => time.wall_clock.to_string().into(),
            None => held.clone(),
        }
    }
}

/// What a system without nulls has in their place.
fn is_default(held: &Value) -> bool {
    match held {
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => is_blank(text),
        _ => false,
    }
}

fn is_blank(text: &str) -> bool {
    text == BLANK_GUID || text.trim().is_empty() || time_in(text).is_some_and(|time| time.wall_clock.year() <= 1)
}

/// ISO 8601 also allows dates without hyphens, but such text is far more often a code.
fn time_in(text: &str) -> Option<SourceTime> {
    (text.starts_with("/Date(") || text.get(4..5) == Some("-")).then(|| SourceTime::parse(text))?
}

/// A time without a zone is written to the service as it stands, so then the wall clocks count.
fn is_same_time(held: &str, sent: &str) -> bool {
    let of_day = |text: &str| match FieldType::Time.read(&Value::from(text).to_string(), &TimeZone::UTC) {
        Some(Typed::Time(time)) => Some(time),
        _ => None,
    };
    match time_in(held).zip(time_in(sent)) {
        Some((held, sent)) if held.offset.is_some() && sent.offset.is_some() => {
            held.wall_clock_at(Offset::UTC) == sent.wall_clock_at(Offset::UTC)
        }
        Some((held, sent)) => held.wall_clock == sent.wall_clock,
        None => sent.get(2..3) == Some(":") && of_day(held).is_some_and(|held| Some(held) == of_day(sent)),
    }
}

/// Roughly how many fields differ. It only pairs lines.
fn differences(shown: &Value, sent: &Value) -> usize {
    let is_alike = |a: &Value, b: &Value| {
        let [a, b] = [a, b].map(json::plain);
        a.trim() == b.trim() || a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a))
    };
    match sent {
        Value::Object(fields) => fields.iter().filter(|(name, value)| !is_alike(&shown[*name], value)).count(),
        _ => usize::from(!is_alike(shown, sent)),
    }
}
