//! A route's `triggers`. [`super::trigger_needs`] checks them against the rest of the file.

use std::collections::BTreeSet;
use std::time::Duration;

use croner::Cron;
use erpsync_core::config::{Approach, EventTrigger, Schedule, TemplateText, Timing};
use erpsync_core::events::EventOperation;
use erpsync_core::job::RunType;
use jiff::Timestamp;

use crate::system::{
    Choices, Condition, Field, Literal, Node, OneOf, OneOrMore, Period, Reader, Text, Visible, Whole, Zone,
};
use crate::{Reads, Template, next_occurrence, suggest};

crate::settings! {
    pub struct TriggerSettings {
        /// The operations that start a run. An empty list only collects events.
        event: Field<OneOrMore<OneOf<EventOperation>>>,
        /// A schedule: the time between runs.
        every: Field<Period>,
        /// A schedule: minute, hour, day, month and weekday, as in "0 2 * * *".
        cron: Field<Text>,
        /// Whose events count. The default is the source's entity.
        entity: Field<Literal>,
        /// An expression for the records that an event names. The default is the event's key.
        keys: Field<Text>,
        /// Whether an event starts a run. It sees `event`, `row` and `partition`.
        when: Field<Condition>,
        /// The IANA zone of `cron`.
        timezone: Field<Zone> = default("UTC"),
        /// What a schedule starts. A full run reads everything, and so finds deletes. `verify` compares the
        /// target with the version. The default is `drain` for a queue, else `incremental`.
        run: Field<OneOf<Run>>,
        /// How a schedule's incremental run reads, in place of the source's approach.
        approach: Field<OneOf<Approach>>,
        /// The time over which the partitions' starts are spread.
        spread: Field<Period> = default("0s"),
        /// The most items that a drain takes from each partition's queue.
        max_items: Field<Whole<u64, 1, 1_000_000_000>> = default(100_000),
    } + {
        "description": "Has one of `every`, `cron` and `event`.",
        "oneOf": [{"required": ["every"]}, {"required": ["cron"]}, {"required": ["event"]}]
    }
}

#[derive(Clone, Copy)]
pub enum Run {
    Read(RunType),
    Verify,
}

impl Choices for Run {
    const CHOICES: &[(&str, Self)] = &[
        ("incremental", Self::Read(RunType::Incremental)),
        ("full", Self::Read(RunType::Full)),
        ("drain", Self::Read(RunType::Drain)),
        ("verify", Self::Verify),
    ];
}

impl Choices for EventOperation {
    const CHOICES: &[(&str, Self)] =
        &[("created", Self::Created), ("changed", Self::Changed), ("deleted", Self::Deleted)];
}

const EVENT_FIELDS: &[&str] = &["entity", "key", "operation", "data"];
const TICK_ON_AWS: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Triggers {
    pub schedules: Vec<Schedule>,
    pub events: Vec<EventTrigger>,
}

impl Reader<'_> {
    /// `default_run` is for a schedule without `run`.
    pub(super) fn triggers(&mut self, node: &Node, default_run: RunType) -> Option<Triggers> {
        let mut triggers = Triggers::default();
        node.items_or_none().iter().for_each(|item| self.trigger(item, default_run, &mut triggers));
        Some(triggers)
    }

    fn trigger(&mut self, node: &Node, default_run: RunType, triggers: &mut Triggers) {
        let Some(trigger) = self.settings::<TriggerSettings>(node, "a trigger") else { return };
        let kinds = [&*trigger.event, &*trigger.every, &*trigger.cron];
        match kinds.iter().filter(|kind| kind.is_set()).count() {
            1 if trigger.event.is_set() => triggers.events.extend(self.event_trigger(&trigger)),
            1 => triggers.schedules.extend(self.schedule(&trigger, default_run)),
            0 if kinds.iter().any(|kind| kind.may_be_set()) => {}
            0 => self.error(node, "a trigger needs `event`, `every` or `cron`", "write it as in `{every: 30m}`"),
            _ => {
                let help = "make each a trigger of its own, starting with `- `";
                self.error(node, "a trigger has only one of `event`, `every` and `cron`", help);
            }
        }
    }

    fn schedule(&mut self, trigger: &TriggerSettings, default_run: RunType) -> Option<Schedule> {
        self.forbid(
            &[&trigger.entity, &trigger.keys, &trigger.when],
            "a schedule",
            "remove it, or move it to an `event` trigger",
        );
        let timing = if let Some(every) = trigger.every.node() {
            self.forbid(&[&trigger.timezone], "`every`", "remove it, or use `cron` for a time of day");
            self.period(every).map(Timing::Every)
        } else {
            let timezone = self.read(&trigger.timezone).unwrap_or_else(|| "UTC".into());
            self.read_with(&trigger.cron, |this, node| this.cron(node, timezone))
        };
        let (run_type, verifies) = match self.read(&trigger.run).unwrap_or(Run::Read(default_run)) {
            Run::Read(run_type) => (run_type, false),
            Run::Verify => {
                let help = "remove it: this schedule reads the target, not the source";
                self.forbid(&[&trigger.approach, &trigger.max_items], "`run: verify`", help);
                (RunType::Incremental, true)
            }
        };
        let approach = self.read_with(&trigger.approach, |this, node| {
            let approach = this.choice(node, Approach::CHOICES)?;
            if run_type == RunType::Full && approach != Approach::Copy {
                return this.refuse(node, "a full run always copies", "remove `approach`, or write `run: incremental`");
            }
            Some(approach)
        });
        let spread = self.read(&trigger.spread).unwrap_or_default();
        if let (Some(node), Some(Timing::Every(period))) = (trigger.spread.node(), &timing)
            && spread > *period
        {
            self.warn(node, "`spread` is longer than `every`, so some partitions will run less often", "shorten it");
        }
        let max_items = self.read(&trigger.max_items);
        Some(Schedule { timing: timing?, run_type, approach, spread, max_items, verifies })
    }

    fn period(&mut self, node: &Node) -> Option<Duration> {
        let period = self.duration(node)?;
        if period.is_zero() {
            return self.refuse(node, "`every` must be at least 1s", "write it as in `every: 30m`");
        }
        if period < TICK_ON_AWS {
            let help = "write `1m` or more, or use an `event` trigger to react at once";
            self.warn(node, "on AWS, a schedule starts at most one run a minute", help);
        }
        Some(period)
    }

    fn cron(&mut self, node: &Node, timezone: String) -> Option<Timing> {
        let text = self.literal(node)?;
        let fields: Vec<&str> = text.split_whitespace().collect();
        let help = "write minute, hour, day, month and weekday, as in `\"0 2 * * *\"`";
        if fields.len() != 5 {
            return self.refuse(node, format!("`cron` takes five fields, and this has {}", fields.len()), help);
        }
        let pattern = fields.join(" ");
        if let Err(error) = pattern.parse::<Cron>() {
            return self.refuse(node, format!("this is not a cron pattern ({error})"), help);
        }
        let timing = Timing::Cron { pattern, timezone };
        // The calendar repeats, so any start will do.
        if next_occurrence(&timing, Timestamp::UNIX_EPOCH).is_none() {
            return self.refuse(node, "this time never occurs", "choose a day that the month has; `L` is its last");
        }
        Some(timing)
    }

    fn event_trigger(&mut self, trigger: &TriggerSettings) -> Option<EventTrigger> {
        let help = "remove it, or move it to an `every` or `cron` trigger";
        self.forbid(
            &[&trigger.timezone, &trigger.run, &trigger.approach, &trigger.spread, &trigger.max_items],
            "an event trigger",
            help,
        );
        let operations = self.read_with(&trigger.event, Self::operations);
        let when = |this: &mut Self, node: &Node| {
            this.condition(node, &visible_to_event(), "${row.Active}")
                .filter(|text| this.check_event_fields(node, text))
        };
        Some(EventTrigger {
            entity: self.read(&trigger.entity),
            keys: self.read_with(&trigger.keys, Self::event_keys),
            when: self.read_with(&trigger.when, when),
            operations: operations?,
        })
    }

    /// An empty list only collects.
    fn operations(&mut self, node: &Node) -> Option<BTreeSet<EventOperation>> {
        let operations: Vec<Option<EventOperation>> =
            node.items().iter().map(|item| self.choice(item, EventOperation::CHOICES)).collect();
        operations.into_iter().collect()
    }

    fn event_keys(&mut self, node: &Node) -> Option<TemplateText> {
        let text = self.template(node, &visible_to_event())?;
        if !text.contains("${") {
            let help = "compute them, as in `${event.data.ItemCode}` or `${row.ItemCode}`";
            return self.refuse(node, "`keys` is plain text, so every event would name the same record", help);
        }
        self.check_event_fields(node, &text).then_some(text)
    }

    /// A misspelt field of `event` would be null, and so would silently start nothing. Gives whether all are known.
    fn check_event_fields(&mut self, node: &Node, text: &str) -> bool {
        let Ok(Reads::Fields(fields)) = Template::parse(text).map(|template| template.reads("event")) else {
            return true;
        };
        let Some(unknown) = fields.iter().find(|field| !EVENT_FIELDS.contains(&field.as_str())) else { return true };
        self.error(node, format!("an event has no `{unknown}`"), suggest::choose_from(unknown, EVENT_FIELDS));
        false
    }
}

fn visible_to_event() -> Visible<'static> {
    Visible::only(&["event", "row", "partition"])
}
