use std::time::Duration;

use erpsync_core::config::{Auth, Connection, ConnectionKind, Limits, TemplateText, Tls};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use super::named_connection::{example_url, own_keys, with_presets};
use super::partitions::Partitions;
use super::reader::{Reader, Section};
use super::redact;
use super::templates::{self, Sees};
use super::yaml::Node;
use crate::suggest;

const KEYS: &[&str] = &[
    "type",
    "url",
    "partitions",
    "headers",
    "limits",
    "timezone",
    "settle",
    "timeout",
    "tls",
    "webhook",
    "enabled",
    "active_until",
];
const KINDS: &[(&str, ConnectionKind)] = &[
    ("odata", ConnectionKind::Odata),
    ("rest", ConnectionKind::Rest),
    ("sqs", ConnectionKind::Sqs),
    ("sap-b1", ConnectionKind::SapB1),
    ("exact-online", ConnectionKind::ExactOnline),
    ("business-central", ConnectionKind::BusinessCentral),
    ("magento", ConnectionKind::Magento),
    ("postgres", ConnectionKind::Postgres),
];
const LIMIT_KEYS: &[&str] = &["concurrency", "per_minute", "per_day", "per_partition"];
const QUEUE_URL: &str = "https://sqs.eu-west-1.amazonaws.com/123456789012/orders";

const DEFAULT_SETTLE: Duration = Duration::from_mins(10);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_CONCURRENCY: u32 = 1024;

/// What pushed routes have in place of a connection.
pub(super) fn stand_in() -> Connection {
    Connection {
        kind: ConnectionKind::Rest,
        url: TemplateText::new(),
        partitions: Partitions::default().names,
        listing: None,
        auth: None,
        headers: Default::default(),
        limits: Limits::default(),
        per_partition: Limits::default(),
        timezone: None,
        settle: DEFAULT_SETTLE,
        timeout: DEFAULT_TIMEOUT,
        tls: Tls::default(),
        webhook: None,
        enabled: true,
        active_until: None,
    }
}

impl Reader<'_> {
    pub(super) fn connection(&mut self, node: &Node) -> Option<Connection> {
        let kind = node.get("type").map(|kind| self.choice(kind, KINDS));
        let section = self.section(node, "a connection", &[KEYS, own_keys(kind.flatten())].concat())?;
        self.require(&section, "type", "odata");
        let (kind, timezone) = (kind.flatten(), self.optional(&section, "timezone", Self::timezone));
        if kind == Some(ConnectionKind::Magento) {
            self.forbid(&section, &["timezone"], "a magento connection", "remove it: Magento's stamps are in UTC");
        }
        let common = Connection {
            timeout: self.optional(&section, "timeout", Self::timeout).unwrap_or(DEFAULT_TIMEOUT),
            enabled: self.optional(&section, "enabled", Self::truth).unwrap_or(true),
            active_until: self.optional(&section, "active_until", |this, node| this.end(node, timezone.as_deref())),
            timezone,
            ..stand_in()
        };
        match kind {
            Some(ConnectionKind::Sqs) => Some(self.sqs_connection(&section, common)),
            Some(ConnectionKind::Postgres) => Some(self.postgres_connection(&section, common)),
            _ => {
                let connection = with_presets(self.http_connection(&section, kind, common)?);
                self.check_named_connection(&section, &connection).then_some(connection)
            }
        }
    }

    fn http_connection(
        &mut self,
        section: &Section,
        kind: Option<ConnectionKind>,
        common: Connection,
    ) -> Option<Connection> {
        let written = section.get("partitions");
        let partitions = written.map_or(Some(Partitions::default()), |node| self.partitions(node, kind));
        let samples = partitions.as_ref().unwrap_or(&Partitions::default()).samples();
        let url = self.required(section, "url", example_url(kind), |this, url| this.url(url, &samples));
        let listing = partitions.as_ref().and_then(|partitions| partitions.listing.clone());
        if let Some(request) = listing.as_ref().and_then(|listing| listing.request.as_ref())
            && let (Some(node), Some(url)) = (written.and_then(|node| node.get("url")), &url)
        {
            self.check_listing_host(node, request, url);
        }
        let auth = self.login(section, kind, &samples);
        if let Some(node) = section.get("auth").filter(|_| listing.is_some())
            && auth.iter().flat_map(Auth::templates).any(|text| templates::reads(text, "partition"))
        {
            let message = "`auth` reads `partition`, so there are no credentials to ask for `all` partitions with";
            self.error(node, message, "use the same credentials for all, or list the partitions");
        }
        let headers = self.optional(section, "headers", |this, node| this.headers(node, Self::connection_header));
        let (limits, per_partition) = self.optional(section, "limits", Self::limits).unwrap_or_default();
        Some(Connection {
            limits,
            per_partition,
            url: url.unwrap_or_default(),
            auth,
            headers: headers.unwrap_or_default(),
            settle: self.optional(section, "settle", Self::duration).unwrap_or(DEFAULT_SETTLE),
            tls: self.optional(section, "tls", Self::tls).unwrap_or_default(),
            webhook: self.optional(section, "webhook", |this, node| this.webhook(node, kind, partitions.as_ref())),
            listing,
            // Last, so that the other keys are checked even if these are wrong.
            kind: kind?,
            partitions: partitions?.names,
            ..common
        })
    }

    fn sqs_connection(&mut self, section: &Section, common: Connection) -> Connection {
        self.hide_within(section, &["webhook"]);
        let owner = "an sqs connection";
        self.forbid(
            section,
            &["auth", "headers", "tls"],
            owner,
            "remove it: credentials come from the AWS environment",
        );
        self.forbid(
            section,
            &["partitions", "webhook", "settle"],
            owner,
            "remove it: the connection is one queue, which is only drained",
        );
        self.forbid(section, &["limits"], owner, "remove it; a schedule's `max_items` limits a drain");
        let url = self.required(section, "url", QUEUE_URL, Self::queue_url);
        Connection { kind: ConnectionKind::Sqs, url: url.unwrap_or_default(), ..common }
    }

    fn queue_url(&mut self, node: &Node) -> Option<TemplateText> {
        let text = self.literal(node)?;
        let path = text.split_once("://").and_then(|(_, rest)| rest.split_once('/'));
        if path.is_none_or(|(_, path)| path.trim().is_empty()) {
            return self.refuse(node, "this is not the URL of a queue", format!("write it as in `{QUEUE_URL}`"));
        }
        self.url(node, &Partitions::default().names)
    }

    fn connection_header(&mut self, name: &str, value: &Node) -> Option<TemplateText> {
        if redact::is_sensitive(name) { self.credential(value) } else { self.template(value, &Sees::connection()) }
    }

    fn limits(&mut self, node: &Node) -> Option<(Limits, Limits)> {
        let section = self.section(node, "`limits`", LIMIT_KEYS)?;
        let per_partition = self.optional(&section, "per_partition", |this, node| {
            let section = this.section(node, "`per_partition`", &LIMIT_KEYS[..3])?;
            Some(this.rates(&section))
        });
        Some((self.rates(&section), per_partition.unwrap_or_default()))
    }

    fn rates(&mut self, section: &Section) -> Limits {
        let mut limit = |key, most| self.optional(section, key, |this, node| this.whole(node, 1..=most));
        Limits {
            concurrency: limit("concurrency", MAX_CONCURRENCY),
            per_minute: limit("per_minute", u32::MAX),
            per_day: limit("per_day", u32::MAX),
        }
    }

    pub(super) fn timezone(&mut self, node: &Node) -> Option<String> {
        let written = self.literal(node)?;
        if let Some(name) = TimeZone::get(&written).ok().as_ref().and_then(TimeZone::iana_name) {
            return Some(name.into());
        }
        let zones: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let mend = match suggest::closest(&written, &zones.iter().map(String::as_str).collect::<Vec<_>>()) {
            Some(zone) => format!("did you mean `{zone}`?"),
            None => "use an IANA name, such as `Europe/Amsterdam` or `UTC`".into(),
        };
        self.refuse(node, format!("there is no time zone `{written}`"), mend)
    }

    fn end(&mut self, node: &Node, zone: Option<&str>) -> Option<Timestamp> {
        let zone = zone.and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC);
        let mend = "write it as in `2031-05-06`, `2031-05-06 18:00` or `2031-05-06T18:00:00+02:00`";
        end_of(self.text(node)?.trim(), &zone).or_else(|| self.refuse(node, "expected a date or a time", mend))
    }

    fn timeout(&mut self, node: &Node) -> Option<Duration> {
        let timeout = self.duration(node)?;
        if timeout.is_zero() {
            self.refuse(node, "no request can finish in no time", "write `60s`")
        } else {
            Some(timeout)
        }
    }
}

/// A date lasts through its last moment.
fn end_of(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    if let Ok(moment) = text.parse() {
        return Some(moment);
    }
    // The parser would ignore a zone in brackets.
    let written: DateTime = text.parse().ok().filter(|_| !text.contains('['))?;
    let is_date = !text.contains(['T', 't', ' ']);
    let end = if is_date { written.date().tomorrow().map(DateTime::from) } else { Ok(written) };
    // `9999-12-31` is how ERPs write "for ever", and lies beyond the last timestamp.
    let for_ever = (written.year() == Date::MAX.year()).then_some(Timestamp::MAX);
    end.and_then(|end| zone.to_timestamp(end)).ok().or(for_ever)
}
