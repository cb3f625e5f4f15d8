//! The keys and presets of connections to named systems.

use std::time::Duration;

use erpsync_core::config::{Auth, Connection, ConnectionKind, Limits, WebhookScheme};

use super::reader::{Reader, Section};
use super::yaml::Node;

const OAUTH1_KEYS: &[&str] = &["consumer_key", "consumer_secret", "access_token", "token_secret"];
const ENTRA: &str = "https://login.microsoftonline.com";
const BUSINESS_CENTRAL_SCOPE: &str = "https://api.businesscentral.dynamics.com/.default";

/// Those that say how to log in.
pub(super) fn own_keys(kind: Option<ConnectionKind>) -> &'static [&'static str] {
    match kind {
        Some(ConnectionKind::SapB1) => &["username", "password"],
        Some(ConnectionKind::ExactOnline) => &["client_id", "client_secret", "refresh_token"],
        Some(ConnectionKind::BusinessCentral) => &["tenant", "client_id", "client_secret", "token_url"],
        Some(ConnectionKind::Magento) => &["consumer_key", "consumer_secret", "access_token", "token_secret", "auth"],
        _ => &["auth"],
    }
}

pub(super) fn example_url(kind: Option<ConnectionKind>) -> &'static str {
    match kind {
        Some(ConnectionKind::SapB1) => "https://sap.example.com:50000/b1s/v2",
        Some(ConnectionKind::ExactOnline) => "https://start.exactonline.nl",
        Some(ConnectionKind::BusinessCentral) => "https://api.businesscentral.dynamics.com/v2.0/production/api/v2.0",
        Some(ConnectionKind::Magento) => "https://shop.example.com",
        _ => "https://erp.example.com/api",
    }
}

/// The system's own way to sign events, and how often its subscriptions need a look.
pub(super) fn webhook_preset(kind: Option<ConnectionKind>) -> Option<(WebhookScheme, Duration)> {
    match kind? {
        // It switches a subscription off after a minute or two of failures.
        ConnectionKind::SapB1 => Some((WebhookScheme::SapB1, Duration::from_mins(15))),
        // Each look costs a call of every division's quota.
        ConnectionKind::ExactOnline => Some((WebhookScheme::ExactOnline, Duration::from_hours(24))),
        ConnectionKind::BusinessCentral => Some((WebhookScheme::BusinessCentral, Duration::from_hours(1))),
        _ => None,
    }
}

/// Fills in what the file leaves unsaid.
pub(super) fn with_presets(mut connection: Connection) -> Connection {
    let Connection { kind, limits, per_partition, timezone, .. } = &mut connection;
    match kind {
        ConnectionKind::ExactOnline => {
            // One at a time, so that each answer's count of the remaining calls and errors is true.
            per_partition.concurrency.get_or_insert(1);
            timezone.get_or_insert_with(|| "Europe/Amsterdam".into());
        }
        ConnectionKind::BusinessCentral => {
            let (concurrency, per_minute) = (limits.concurrency.or(Some(5)), limits.per_minute.or(Some(1200)));
            *limits = Limits { concurrency, per_minute, ..*limits };
        }
        _ => {}
    }
    connection
}

impl Reader<'_> {
    pub(super) fn login(
        &mut self,
        section: &Section,
        kind: Option<ConnectionKind>,
        samples: &[String],
    ) -> Option<Auth> {
        let mut open = |key, example| self.required(section, key, example, Self::discreet_template).unwrap_or_default();
        match kind {
            Some(ConnectionKind::SapB1) => Some(Auth::Session {
                username: open("username", "NAME"),
                password: self.required_credential(section, "password"),
            }),
            Some(ConnectionKind::ExactOnline) => Some(Auth::Consent {
                client_id: open("client_id", "ID"),
                client_secret: self.required_credential(section, "client_secret"),
                refresh_token: self.optional(section, "refresh_token", Self::credential),
            }),
            Some(ConnectionKind::BusinessCentral) => Some(Auth::Oauth2 {
                client_id: open("client_id", "ID"),
                client_secret: self.required_credential(section, "client_secret"),
                token_url: self.entra_token_url(section, samples).unwrap_or_default(),
                scope: Some(BUSINESS_CENTRAL_SCOPE.into()),
            }),
            Some(ConnectionKind::Magento) if section.get("auth").is_none() => Some(Auth::Oauth1 {
                consumer_key: open("consumer_key", "KEY"),
                consumer_secret: self.required_credential(section, "consumer_secret"),
                access_token: self.required_credential(section, "access_token"),
                token_secret: self.required_credential(section, "token_secret"),
            }),
            _ => {
                if kind == Some(ConnectionKind::Magento) {
                    self.forbid(
                        section,
                        OAUTH1_KEYS,
                        "a connection with `auth`",
                        "use either `auth`, or the four keys",
                    );
                }
                self.optional(section, "auth", |this, auth| this.auth(auth, samples))
            }
        }
    }

    fn entra_token_url(&mut self, section: &Section, samples: &[String]) -> Option<String> {
        if let Some(url) = section.get("token_url") {
            return self.url(url, samples);
        }
        let tenant = self.required(section, "tenant", "contoso.onmicrosoft.com", Self::discreet_template)?;
        Some(format!("{ENTRA}/{}/oauth2/v2.0/token", tenant.trim()))
    }

    /// Refuses what is certain to fail, or to read something else than was meant. Gives whether routes can be held
    /// against its partitions.
    pub(super) fn check_named_connection(&mut self, section: &Section, connection: &Connection) -> bool {
        let kind = connection.kind;
        if let Some(node) = section.get("url").filter(|_| !connection.url.is_empty()) {
            self.check_root(node, kind, &connection.url);
        }
        let (example, fits): (_, fn(&str) -> bool) = match kind {
            ConnectionKind::SapB1 => ("[COMPANY_DATABASE]", |_| true),
            ConnectionKind::ExactOnline => ("all", |name| name.parse::<u32>().is_ok()),
            ConnectionKind::BusinessCentral => ("all", |name| name.len() == 36 && name.split('-').count() == 5),
            _ => return true,
        };
        let written = self.require(section, "partitions", example);
        let misfit = connection.partitions.iter().find(|name| !fits(name));
        if let Some((node, name)) = written.zip(misfit) {
            let mend = match kind {
                ConnectionKind::ExactOnline => "write the division's `Code`, which is a number, or `partitions: all`",
                _ => "write the company's `id`, which is a GUID, or `partitions: all`",
            };
            self.error(node, format!("`{name}` cannot name a company of this system"), mend);
        }
        if kind == ConnectionKind::SapB1 && !section.may_have("timezone") {
            let message = "without `timezone`, each incremental run reads up to a day's changes again";
            self.warn(section.node, message, "add the zone of the server's clock, as in `timezone: Europe/Berlin`");
        }
        written.is_some() && misfit.is_none()
    }

    fn check_root(&mut self, node: &Node, kind: ConnectionKind, url: &str) {
        let path = url.split('?').next().unwrap_or_default().trim_end_matches('/');
        let (fits, what) = match kind {
            // A secret may hold any part of the path.
            _ if path.ends_with('}') => return,
            ConnectionKind::SapB1 => (path.ends_with("/b1s/v2") || path.ends_with("/b1s/v1"), "end in `/b1s/v2`"),
            ConnectionKind::ExactOnline => (!path.contains("/api/") && !path.ends_with("/api"), "be only the host"),
            ConnectionKind::BusinessCentral => (
                path.contains("/api/") && !path.contains("/companies"),
                "end in `/api/v2.0`, or in a custom API's version",
            ),
            ConnectionKind::Magento => (!path.ends_with("/rest") && !path.ends_with("/V1"), "be the shop's root"),
            _ => return,
        };
        if !fits {
            let mend = format!("write it as in `{}`", example_url(Some(kind)));
            self.error(node, format!("the address of this system must {what}"), mend);
        }
    }
}
