//! A route's `triggers`, each by itself.

use std::collections::BTreeSet;
use std::time::Duration;

use croner::Cron;
use erpsync_core::config::{Approach, EventTrigger, Schedule, TemplateText, Timing};
use erpsync_core::events::EventOperation;
use erpsync_core::job::RunType;
use jiff::Timestamp;

use super::reader::{Reader, Section};
use super::source::APPROACHES;
use super::templates::Sees;
use super::yaml::Node;
use crate::{Reads, Template, next_occurrence, suggest};

const KEYS: &[&str] =
    &["event", "every", "cron", "entity", "keys", "when", "timezone", "run", "approach", "spread", "max_items"];
const RUN_TYPES: &[(&str, RunType)] =
    &[("incremental", RunType::Incremental), ("full", RunType::Full), ("drain", RunType::Drain)];
pub(super) const OPERATIONS: &[(&str, EventOperation)] =
    &[("created", EventOperation::Created), ("changed", EventOperation::Changed), ("deleted", EventOperation::Deleted)];
const EVENT_FIELDS: &[&str] = &["entity", "key", "operation", "data"];
const MAX_ITEMS: u64 = 1_000_000_000;
const TICK_ON_AWS: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Triggers {
    pub schedules: Vec<Schedule>,
    pub events: Vec<EventTrigger>,
}

impl Reader<'_> {
    /// `usual_run` is for a schedule without `run`.
    pub(super) fn triggers(&mut self, node: &Node, usual_run: RunType) -> Option<Triggers> {
        let mut triggers = Triggers::default();
        node.items_or_none().iter().for_each(|item| self.trigger(item, usual_run, &mut triggers));
        Some(triggers)
    }

    fn trigger(&mut self, node: &Node, usual_run: RunType, triggers: &mut Triggers) {
        let Some(section) = self.section(node, "a trigger", KEYS) else { return };
        let kinds = ["event", "every", "cron"];
        match kinds.into_iter().filter(|kind| section.get(kind).is_some()).collect::<Vec<&str>>()[..] {
            ["event"] => triggers.events.extend(self.event_trigger(&section)),
            [_] => triggers.schedules.extend(self.schedule(&section, usual_run)),
            [] if kinds.iter().any(|kind| section.may_have(kind)) => {}
            [] => self.error(node, "a trigger needs `event`, `every` or `cron`", "write it as in `{every: 30m}`"),
            _ => {
                let mend = "make each a trigger of its own, starting with `- `";
                self.error(node, "a trigger has only one of `event`, `every` and `cron`", mend);
            }
        }
    }

    fn schedule(&mut self, section: &Section, usual_run: RunType) -> Option<Schedule> {
        self.forbid(section, &["entity", "keys", "when"], "a schedule", "remove it, or move it to an `event` trigger");
        let timing = if let Some(every) = section.get("every") {
            self.forbid(section, &["timezone"], "`every`", "remove it, or use `cron` for a time of day");
            self.period(every).map(Timing::Every)
        } else {
            let timezone = self.optional(section, "timezone", Self::timezone).unwrap_or_else(|| "UTC".into());
            self.optional(section, "cron", |this, node| this.cron(node, timezone))
        };
        let run_type = self.optional(section, "run", |this, node| this.choice(node, RUN_TYPES));
        let run_type = run_type.unwrap_or(usual_run);
        let approach = self.optional(section, "approach", |this, node| {
            let approach = this.choice(node, APPROACHES)?;
            if run_type == RunType::Full && approach != Approach::Copy {
                return this.refuse(node, "a full run always copies", "remove `approach`, or write `run: incremental`");
            }
            Some(approach)
        });
        let spread = self.optional(section, "spread", Self::duration).unwrap_or_default();
        if let (Some(node), Some(Timing::Every(period))) = (section.get("spread"), &timing)
            && spread > *period
        {
            self.warn(node, "`spread` is longer than `every`, so some partitions will run less often", "shorten it");
        }
        let max_items = self.optional(section, "max_items", |this, node| this.whole(node, 1..=MAX_ITEMS));
        Some(Schedule { timing: timing?, run_type, approach, spread, max_items })
    }

    fn period(&mut self, node: &Node) -> Option<Duration> {
        let period = self.duration(node)?;
        if period.is_zero() {
            return self.refuse(node, "`every` must be at least 1s", "write it as in `every: 30m`");
        }
        if period < TICK_ON_AWS {
            let mend = "write `1m` or more, or use an `event` trigger to react at once";
            self.warn(node, "on AWS, a schedule starts at most one run a minute", mend);
        }
        Some(period)
    }

    fn cron(&mut self, node: &Node, timezone: String) -> Option<Timing> {
        let text = self.literal(node)?;
        let fields: Vec<&str> = text.split_whitespace().collect();
        let mend = "write minute, hour, day, month and weekday, as in `\"0 2 * * *\"`";
        if fields.len() != 5 {
            return self.refuse(node, format!("`cron` takes five fields, and this has {}", fields.len()), mend);
        }
        let pattern = fields.join(" ");
        if let Err(error) = pattern.parse::<Cron>() {
            return self.refuse(node, format!("this is not a cron pattern ({error})"), mend);
        }
        let timing = Timing::Cron { pattern, timezone };
        // The calendar repeats, so any start will do.
        if next_occurrence(&timing, Timestamp::UNIX_EPOCH).is_none() {
            return self.refuse(node, "this time never occurs", "choose a day that the month has; `L` is its last");
        }
        Some(timing)
    }

    fn event_trigger(&mut self, section: &Section) -> Option<EventTrigger> {
        let mend = "remove it, or move it to an `every` or `cron` trigger";
        self.forbid(section, &["timezone", "run", "approach", "spread", "max_items"], "an event trigger", mend);
        let operations = self.optional(section, "event", Self::operations);
        let when = |this: &mut Self, node: &Node| {
            this.condition(node, &sees_event(), "${row.Active}").filter(|text| this.reads_event_soundly(node, text))
        };
        Some(EventTrigger {
            entity: self.optional(section, "entity", Self::literal),
            keys: self.optional(section, "keys", Self::event_keys),
            when: self.optional(section, "when", when),
            operations: operations?,
        })
    }

    /// An empty list only collects.
    fn operations(&mut self, node: &Node) -> Option<BTreeSet<EventOperation>> {
        let operations: Vec<Option<EventOperation>> =
            node.items().iter().map(|item| self.choice(item, OPERATIONS)).collect();
        operations.into_iter().collect()
    }

    fn event_keys(&mut self, node: &Node) -> Option<TemplateText> {
        let text = self.template(node, &sees_event())?;
        if !text.contains("${") {
            let mend = "compute them, as in `${event.data.ItemCode}` or `${row.ItemCode}`";
            return self.refuse(node, "`keys` is plain text, so every event would name the same record", mend);
        }
        self.reads_event_soundly(node, &text).then_some(text)
    }

    /// A misspelt part would be null, and so would silently start nothing.
    fn reads_event_soundly(&mut self, node: &Node, text: &str) -> bool {
        let Ok(Reads::Fields(fields)) = Template::parse(text).map(|template| template.reads("event")) else {
            return true;
        };
        let Some(unknown) = fields.iter().find(|field| !EVENT_FIELDS.contains(&field.as_str())) else { return true };
        self.error(node, format!("an event has no `{unknown}`"), suggest::choose_from(unknown, EVENT_FIELDS));
        false
    }
}

fn sees_event() -> Sees<'static> {
    Sees::only(&["event", "row", "partition"])
}
