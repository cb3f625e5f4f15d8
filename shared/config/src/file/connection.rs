//! A connection: the keys that all types share, and those of the types that speak HTTP.

use std::time::Duration;

use erpsync_core::config::{Auth, Connection, Limits, TemplateText};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use super::partitions::{Partitions, RequestedListing};
use super::redact;
use super::settings::merged;
use super::tls::TlsSettings;
use super::webhook::{OwnWebhook, WebhookSettings};
use crate::system::{
    Field, Flag, KeySpec, MapOf, Node, Period, Read, Reader, Rest, Scalar, Setting, Settings, System, Text, Visible,
    Whole, Zone, in_minutes, reads,
};

const DEFAULT_SETTLE: Duration = Duration::from_mins(10);
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);

crate::settings! {
    pub struct ConnectionSettings {
        /// The protocol, or a system whose login, limits and standard entities erpsync knows.
        r#type: Field<Text> = required("odata"),
        /// The system's http or https address, without a user name or password. ${partition} and ${secrets.NAME} can
        /// fill in parts.
        url: Field<Text> = required("https://erp.example.com/api"),
        /// The system's companies: a list, or where to ask for all of them. Without it there is one, named `default`.
        partitions: Field<RequestedListing>,
        /// Headers to send, by name.
        headers: Field<MapOf<Scalar>>,
        /// Limits for all partitions together. The default is a concurrency of 4; named systems have their own.
        limits: Field<LimitSettings>,
        /// The IANA zone of change timestamps that carry none, and of `active_until`.
        timezone: Field<Zone>,
        /// How long a request that got no answer may still take effect.
        settle: Field<Period> = default(in_minutes(DEFAULT_SETTLE)),
        /// How long one request may take.
        timeout: Field<Period> = default(in_minutes(DEFAULT_TIMEOUT)),
        /// Which certificates are trusted: one of `ca_file`, `fingerprint` and `insecure`. The default is the system's
        /// authorities.
        tls: Field<TlsSettings>,
        /// Takes this system's events at /hooks/CONNECTION.
        webhook: Field<WebhookSettings>,
        /// While false, no run or delivery starts on this connection.
        enabled: Field<Flag> = default(true),
        /// No run or delivery starts after this date or time, as in 2031-05-06 or 2031-05-06 18:00.
        active_until: Field<Text>,
    }

    pub struct LimitSettings {
        rates: RateSettings,
        /// Limits for each partition by itself.
        per_partition: Field<RateSettings>,
    }

    pub struct RateSettings {
        /// The most requests at one time.
        concurrency: Field<Whole<u32, 1, 1024>>,
        /// The most requests in a minute.
        per_minute: Field<Whole<u32, 1, { u32::MAX as i64 }>>,
        /// The most requests in a day.
        per_day: Field<Whole<u32, 1, { u32::MAX as i64 }>>,
    }
}

pub(super) fn connection_keys(system: &dyn System) -> Vec<KeySpec> {
    let webhook = if system.capabilities().subscriptions.is_some() { OwnWebhook::keys() } else { Vec::new() };
    merged([ConnectionSettings::keys(), webhook, system.connection_keys()])
}

/// A connection with the default of every key. Pushed routes that name no connection get it.
pub(super) fn default_connection() -> Connection {
    Connection {
        kind: Rest.name().into(),
        partitions: Partitions::default().names,
        settle: DEFAULT_SETTLE,
        timeout: DEFAULT_TIMEOUT,
        enabled: true,
        ..Connection::default()
    }
}

impl Reader<'_> {
    pub(super) fn connection(&mut self, node: &Node) -> Option<Connection> {
        let types: Vec<_> = self.systems.all().map(|system| (system.name(), system)).collect();
        let stated = self.read_with(&ConnectionSettings::of(node).r#type, |this, node| this.choice(node, &types));
        // The other keys are checked even if the type is wrong.
        let system = stated.unwrap_or(&Rest);
        let section = self.section(node, "a connection", connection_keys(system))?;
        for (entry, help) in section.keys.iter().filter_map(|key| node.entry(key.name).zip(key.refusal)) {
            self.error(entry.key_at, format!("{} connection takes no `{}`", system.a_name(), entry.key), help);
        }
        let settings = ConnectionSettings::bind(&section);
        self.node_of(&settings.r#type);
        let timezone = self.read(&settings.timezone);
        let common = Connection {
            kind: system.name().into(),
            timeout: self.read_with(&settings.timeout, Self::timeout).unwrap_or(DEFAULT_TIMEOUT),
            enabled: self.read(&settings.enabled).unwrap_or(true),
            active_until: self.read_with(&settings.active_until, |this, node| this.end(node, timezone.as_deref())),
            timezone,
            ..default_connection()
        };
        system.connection(self, &section, common).filter(|_| stated.is_some())
    }

    /// Reads the keys of a connection that speaks HTTP. `login` reads the system's own keys for that, and is given
    /// partitions to try templates with.
    pub fn http_connection(
        &mut self,
        partitions: &Field<impl Read<Value = Partitions>>,
        common: Connection,
        login: &dyn Fn(&mut Reader, &[String]) -> Option<Auth>,
    ) -> Option<Connection> {
        let settings = ConnectionSettings::bind(&partitions.section);
        let partitions = self.read(partitions).or_else(|| (!partitions.is_set()).then(Partitions::default));
        let samples = partitions.as_ref().unwrap_or(&Partitions::default()).samples();
        let auth = login(self, &samples);
        let url = self.read_with(&settings.url, |this, url| this.url(url, &samples));
        let listing = partitions.as_ref().and_then(|partitions| partitions.listing.clone());
        if let Some(request) = listing.as_ref().and_then(|listing| listing.request.as_ref())
            && let (Some(node), Some(url)) = (settings.partitions.node(), &url)
        {
            self.check_listing_host(node, request, url);
        }
        if let Some(node) = settings.section.node.get("auth").filter(|_| listing.is_some())
            && auth.iter().flat_map(Auth::templates).any(|text| reads(text, "partition"))
        {
            let message = "`auth` reads `partition`, so there are no credentials to ask for `all` partitions with";
            self.error(node, message, "use the same credentials for all, or list the partitions");
        }
        let headers = self.read_with(&settings.headers, |this, node| this.headers(node, Self::connection_header));
        let (limits, per_partition) = self.read_with(&settings.limits, Self::limits).unwrap_or_default();
        Some(Connection {
            limits,
            per_partition,
            url: url.unwrap_or_default(),
            auth,
            headers: headers.unwrap_or_default(),
            settle: self.read(&settings.settle).unwrap_or(DEFAULT_SETTLE),
            tls: self.read_with(&settings.tls, Self::tls).unwrap_or_default(),
            webhook: self.read_with(&settings.webhook, |this, node| this.webhook(node, &common, partitions.as_ref())),
            listing,
            // Last, so that the other keys are checked even if this is wrong.
            partitions: partitions?.names,
            ..common
        })
    }

    /// Refuses a `url` whose path does not fit the system. `rule` completes "the address of this system must".
    pub fn check_root(&mut self, url: &Setting, connection: &Connection, fits: fn(&str) -> bool, rule: &str) {
        let path = connection.url.split('?').next().unwrap_or_default().trim_end_matches('/');
        // A secret at the end may hold any part of the path.
        if !connection.url.is_empty() && !path.ends_with('}') && !fits(path) {
            let help = format!("write it as in `{}`", url.example().unwrap_or_default());
            self.error(url.node_or_section(), format!("the address of this system must {rule}"), help);
        }
    }

    fn connection_header(&mut self, name: &str, value: &Node) -> Option<TemplateText> {
        if redact::is_sensitive(name) { self.credential(value) } else { self.template(value, &Visible::connection()) }
    }

    fn limits(&mut self, node: &Node) -> Option<(Limits, Limits)> {
        let settings: LimitSettings = self.settings(node, "`limits`")?;
        let per_partition =
            self.read_with(&settings.per_partition, |this, node| this.settings(node, "`per_partition`"));
        Some((self.rates(&settings.rates), per_partition.map(|rates| self.rates(&rates)).unwrap_or_default()))
    }

    fn rates(&mut self, settings: &RateSettings) -> Limits {
        Limits {
            concurrency: self.read(&settings.concurrency),
            per_minute: self.read(&settings.per_minute),
            per_day: self.read(&settings.per_day),
        }
    }

    fn end(&mut self, node: &Node, zone: Option<&str>) -> Option<Timestamp> {
        let zone = zone.and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC);
        let help = "write it as in `2031-05-06`, `2031-05-06 18:00` or `2031-05-06T18:00:00+02:00`";
        end_of(self.text(node)?.trim(), &zone).or_else(|| self.refuse(node, "expected a date or a time", help))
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
