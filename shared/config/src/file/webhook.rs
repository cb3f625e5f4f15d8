//! A connection's `webhook`.

use std::time::Duration;

use erpsync_core::config::{Connection, EventPart, EventShape, JsonPath, Webhook, WebhookScheme, WebhookSecret};
use erpsync_core::events::EventOperation;

use super::partitions::Partitions;
use super::values::pointer_steps;
use crate::system::{
    Choices, Credential, Field, Names, Node, OneOf, Period, Reader, SECRET, Setting, Text, TextOrNumber, in_minutes,
};
use crate::{Scope, Template, is_secret_name};

#[derive(Clone, Copy)]
pub enum Scheme {
    Standard,
    Hmac,
    Token,
}

impl Choices for Scheme {
    const CHOICES: &[(&str, Self)] = &[("standard", Self::Standard), ("hmac", Self::Hmac), ("token", Self::Token)];
}

crate::settings! {
    pub struct WebhookSettings {
        /// How events are signed: Standard Webhooks, an HMAC of the body, or a fixed token.
        scheme: Field<OneOf<Scheme>> = required("standard"),
        /// What events are verified with.
        secret: Field<Credential> = required(SECRET),
        /// For `hmac` and `token`: the header that carries it.
        header: Field<Text>,
        /// Where a body of another shape than erpsync's own has its events.
        events: Field<EventSettings>,
        /// How long after a read has found a change its event may still come.
        grace: Field<Period> = default(in_minutes(Webhook::DEFAULT_GRACE)),
    }

    pub struct EventSettings {
        /// A JSON pointer to the list of events, or to the one event.
        list: Field<Text>,
        /// A JSON pointer to the event's entity. Text that does not start with / is a fixed value.
        entity: Field<Text>,
        /// A JSON pointer to the record's key, or one for each key field.
        key: Field<Names>,
        /// A JSON pointer to the event's operation. Text that does not start with / is a fixed value.
        operation: Field<Text>,
        /// A JSON pointer to the event's partition. Text that does not start with / is a fixed value.
        partition: Field<TextOrNumber>,
    }

    /// Replaces the `webhook` of a connection whose system has subscriptions.
    pub(super) struct OwnWebhook {
        /// Takes this system's events at /hooks/CONNECTION, in its own format.
        webhook: Field<SubscriptionSettings>,
    }

    pub(super) struct SubscriptionSettings {
        /// What events are verified with.
        secret: Field<Credential> = required(SECRET),
        /// How long after a read has found a change its event may still come.
        grace: Field<Period> = default(in_minutes(Webhook::DEFAULT_GRACE)),
        /// How often the subscriptions are checked and renewed, from 1s to 1d.
        check_every: Field<Period>,
    }
}

impl Reader<'_> {
    pub(super) fn webhook(
        &mut self,
        node: &Node,
        connection: &Connection,
        partitions: Option<&Partitions>,
    ) -> Option<Webhook> {
        // `webhook: TEXT` is most likely the secret.
        self.hide(node);
        if let Some(subscriptions) = self.systems.capabilities(connection).subscriptions {
            let settings: SubscriptionSettings = self.settings(node, "`webhook`")?;
            let check_every = self.read_with(&settings.check_every, Self::check_interval);
            return Some(Webhook {
                scheme: WebhookScheme::Own(connection.kind.replace('-', "_")),
                events: None,
                grace: self.read(&settings.grace).unwrap_or(Webhook::DEFAULT_GRACE),
                check_every: check_every.or(Some(subscriptions.check_every)),
                secret: self.read_with(&settings.secret, Self::webhook_secret)?,
            });
        }
        let settings: WebhookSettings = self.settings(node, "`webhook`")?;
        let scheme = self.webhook_scheme(&settings);
        let secret = self.read_with(&settings.secret, Self::webhook_secret);
        let events = self.read_with(&settings.events, |this, node| this.event_shape(node, partitions));
        let grace = self.read(&settings.grace).unwrap_or(Webhook::DEFAULT_GRACE);
        Some(Webhook { scheme: scheme?, secret: secret?, events, grace, check_every: None })
    }

    fn check_interval(&mut self, node: &Node) -> Option<Duration> {
        // Some subscriptions expire after three days.
        let interval = Some(self.duration(node)?).filter(|it| !it.is_zero() && *it <= Duration::from_hours(24));
        interval.or_else(|| self.refuse(node, "subscriptions are checked every second to every day", "write `1h`"))
    }

    fn webhook_scheme(&mut self, settings: &WebhookSettings) -> Option<WebhookScheme> {
        let header = self.read_with(&settings.header, Self::header_name);
        Some(match self.read(&settings.scheme)? {
            Scheme::Standard => {
                self.forbid(&[&settings.header], "the `standard` scheme", "remove it, or use `hmac` or `token`");
                WebhookScheme::Standard
            }
            Scheme::Hmac => WebhookScheme::Hmac { header },
            Scheme::Token => WebhookScheme::Token { header },
        })
    }

    fn webhook_secret(&mut self, node: &Node) -> Option<WebhookSecret> {
        let text = self.text(node)?;
        let inside = text.trim().strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let name = inside.and_then(|inside| inside.trim().strip_prefix("secrets."));
        if let Some(name) = name.filter(|name| is_secret_name(name)) {
            return Some(WebhookSecret::Named(name.into()));
        }
        self.hide(node);
        let computes = text.replace("$${", "").contains("${");
        let written = Template::parse(&text).ok().and_then(|template| template.text(&Scope::new()).ok());
        let Some(written) = written.filter(|written| !computes && !written.trim().is_empty()) else {
            let help = "write exactly `${secrets.NAME}`, and store the value with `erpsync secret set NAME`";
            return self.refuse(node, "a webhook's secret cannot be empty or computed", help);
        };
        self.warn_of_credential(node);
        Some(WebhookSecret::Written(written))
    }

    fn event_shape(&mut self, node: &Node, partitions: Option<&Partitions>) -> Option<EventShape> {
        let settings: EventSettings = self.settings(node, "`events`")?;
        let [entity, mut operation, partition] =
            [&*settings.entity, &*settings.operation, &*settings.partition].map(|part: &Setting| {
                self.read_with(part, Self::event_part).unwrap_or_else(|| EventPart::At(vec![part.name.into()]))
            });
        if let (Some(node), EventPart::Fixed(word)) = (settings.operation.node(), &mut operation) {
            self.choice(node, EventOperation::CHOICES);
            *word = word.trim().to_lowercase();
        }
        if let (Some(node), EventPart::Fixed(name), Some(known)) = (settings.partition.node(), &partition, partitions)
            && !known.may_have(name)
        {
            let help = format!("{}; a pointer starts with `/`", known.help_for(name));
            self.error(node, format!("the connection has no partition `{name}`"), help);
        }
        let list = self.read_with(&settings.list, Self::pointer).unwrap_or_default();
        let key = self.read_with(&settings.key, Self::key_pointers).unwrap_or_else(|| vec![vec!["key".into()]]);
        Some(EventShape { list, entity, key, operation, partition })
    }

    fn event_part(&mut self, node: &Node) -> Option<EventPart> {
        let text = self.literal(node)?;
        if text.starts_with('/') { self.pointer(node).map(EventPart::At) } else { Some(EventPart::Fixed(text)) }
    }

    fn key_pointers(&mut self, node: &Node) -> Option<Vec<JsonPath>> {
        if node.items().is_empty() {
            return self.refuse(node, "the key has no pointers", "write one for each key field, as in `/data/id`");
        }
        let pointers: Vec<Option<JsonPath>> = node.items().iter().map(|item| self.pointer(item)).collect();
        pointers.into_iter().collect()
    }

    fn pointer(&mut self, node: &Node) -> Option<JsonPath> {
        match self.literal(node)?.strip_prefix('/') {
            Some("") => Some(JsonPath::new()),
            Some(steps) if !steps.split('/').any(str::is_empty) => Some(pointer_steps(steps)),
            _ => self.refuse(node, "this is not a JSON pointer", "put `/` before each name, as in `/data/id`"),
        }
    }
}
