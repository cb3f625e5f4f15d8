//! A connection's `webhook`.

use std::time::Duration;

use erpsync_core::config::{ConnectionKind, EventPart, EventShape, JsonPath, Webhook, WebhookScheme, WebhookSecret};

use super::named_connection::webhook_preset;
use super::partitions::Partitions;
use super::reader::{Reader, Section};
use super::scalars::pointer_steps;
use super::trigger::OPERATIONS;
use super::yaml::Node;
use crate::{Scope, Template, is_secret_name};

const KEYS: &[&str] = &["scheme", "secret", "header", "events", "grace"];
const ERP_KEYS: &[&str] = &["secret", "grace", "check_every"];
const EVENT_KEYS: &[&str] = &["list", "entity", "key", "operation", "partition"];

#[derive(Clone, Copy)]
enum Scheme {
    Standard,
    Hmac,
    Token,
}

const SCHEMES: &[(&str, Scheme)] = &[("standard", Scheme::Standard), ("hmac", Scheme::Hmac), ("token", Scheme::Token)];

impl Reader<'_> {
    pub(super) fn webhook(
        &mut self,
        node: &Node,
        kind: Option<ConnectionKind>,
        partitions: Option<&Partitions>,
    ) -> Option<Webhook> {
        // `webhook: TEXT` is most likely the secret.
        self.hide(node);
        let (scheme, usual_check) = webhook_preset(kind).unzip();
        let section = self.section(node, "`webhook`", if scheme.is_some() { ERP_KEYS } else { KEYS })?;
        let scheme = scheme.or_else(|| self.webhook_scheme(&section));
        let check_every = self.optional(&section, "check_every", Self::check_interval).or(usual_check);
        let secret = self.required(&section, "secret", "\"${secrets.NAME}\"", Self::webhook_secret);
        let events = self.optional(&section, "events", |this, node| this.event_shape(node, partitions));
        let grace = self.optional(&section, "grace", Self::duration).unwrap_or(Webhook::DEFAULT_GRACE);
        Some(Webhook { scheme: scheme?, secret: secret?, events, grace, check_every })
    }

    fn check_interval(&mut self, node: &Node) -> Option<Duration> {
        // A subscription of Business Central lasts three days.
        let interval = Some(self.duration(node)?).filter(|it| !it.is_zero() && *it <= Duration::from_hours(24));
        interval.or_else(|| self.refuse(node, "subscriptions are checked every second to every day", "write `1h`"))
    }

    fn webhook_scheme(&mut self, section: &Section) -> Option<WebhookScheme> {
        let header = self.optional(section, "header", Self::header_name);
        Some(match self.required(section, "scheme", "standard", |this, node| this.choice(node, SCHEMES))? {
            Scheme::Standard => {
                self.forbid(section, &["header"], "the `standard` scheme", "remove it, or use `hmac` or `token`");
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
            let mend = "write exactly `${secrets.NAME}`, and store the value with `erpsync secret set NAME`";
            return self.refuse(node, "a webhook's secret cannot be empty or computed", mend);
        };
        self.warn_of_credential(node);
        Some(WebhookSecret::Written(written))
    }

    fn event_shape(&mut self, node: &Node, partitions: Option<&Partitions>) -> Option<EventShape> {
        let section = self.section(node, "`events`", EVENT_KEYS)?;
        let mut part = |name: &str| {
            self.optional(&section, name, Self::event_part).unwrap_or_else(|| EventPart::At(vec![name.into()]))
        };
        let (entity, mut operation, partition) = (part("entity"), part("operation"), part("partition"));
        if let (Some(node), EventPart::Fixed(word)) = (section.get("operation"), &mut operation) {
            self.choice(node, OPERATIONS);
            *word = word.trim().to_lowercase();
        }
        if let (Some(node), EventPart::Fixed(name), Some(known)) = (section.get("partition"), &partition, partitions)
            && !known.may_have(name)
        {
            let mend = format!("{}; a pointer starts with `/`", known.mend_for(name));
            self.error(node, format!("the connection has no partition `{name}`"), mend);
        }
        let list = self.optional(&section, "list", Self::pointer).unwrap_or_default();
        let key = self.optional(&section, "key", Self::key_pointers).unwrap_or_else(|| vec![vec!["key".into()]]);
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
