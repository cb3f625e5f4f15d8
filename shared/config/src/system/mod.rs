//! What a type of connection adds to the configuration, and the parts of the reader that it can use.
//!
//! Each type implements [`System`]. The program lists them in [`Systems`], and hands that list to the reader and the
//! engine, which ask for [`SystemCapabilities`] and never for a type's name.

mod entity;
mod protocols;
mod starter;

use std::time::Duration;

use erpsync_core::config::{Config, Connection, Mirror, Route, Source, Target};
use jiff::tz::TimeZone;
use serde_json::Value;

pub use entity::{Changed, Entity, KeyType, NameList, spelling};
pub use protocols::{OData, Rest};
pub use starter::{ConnectionDraft, LoginOptions, ServiceAddress, Starter};

pub use crate::file::address::{is_loopback, sample_url};
pub use crate::file::auth::AuthType;
use crate::file::auth::Login;
pub use crate::file::connection::ConnectionSettings;
pub use crate::file::entity_source::set_split_timestamp;
pub use crate::file::entity_target::BatchSettings;
pub use crate::file::partitions::{BuiltInListing, PartitionNames};
pub use crate::file::reader::Reader;
pub use crate::file::route::RouteSettings;
pub use crate::file::schema::section_schema;
pub use crate::file::settings::{Field, KeySpec, Member, Section, Setting, Settings};
pub use crate::file::source::SourceSettings;
pub use crate::file::target::TargetSettings;
pub use crate::file::templates::{Visible, reads};
pub use crate::file::types::*;
pub use crate::file::yaml::{Content, Entry, Node};
pub use crate::suggest::{choose_among, closest};

/// How a type of connection is configured. The reader calls each method when it reaches that part of the file.
#[allow(unused_variables, reason = "the default methods name their parameters for those who implement them")]
pub trait System: Sync {
    /// The connection's `type`.
    fn name(&self) -> &'static str;

    /// What people call the system.
    fn title(&self) -> &'static str {
        self.name()
    }

    /// The name with its article, for messages such as "an odata source takes no `list`".
    fn a_name(&self) -> String {
        let article = if self.name().starts_with(['a', 'e', 'i', 'o', 'u']) { "an" } else { "a" };
        format!("{article} {}", self.name())
    }

    fn capabilities(&self) -> SystemCapabilities {
        SystemCapabilities::default()
    }

    /// The keys that it adds to [`ConnectionSettings`], or declares anew to describe, require or refuse them.
    fn connection_keys(&self) -> Vec<KeySpec> {
        Login::keys()
    }

    /// Completes `common`, which has `type`, `timezone`, `timeout`, `enabled` and `active_until`. Most types start
    /// with [`Reader::http_connection`]. After `None`, no route is checked against the connection.
    fn connection(&self, reader: &mut Reader, section: &Section, common: Connection) -> Option<Connection> {
        reader.http_connection(&ConnectionSettings::bind(section).partitions, common, &|reader, partitions| {
            reader.read_with(&Login::bind(section).auth, |reader, auth| reader.auth(auth, partitions))
        })
    }

    /// The standard entity of this name, in any letter case.
    fn standard_entity(&self, name: &str) -> Option<Entity> {
        None
    }

    /// What is assumed of an entity that is not a standard one, unless the system refuses it.
    fn other_entity(&self, reader: &mut Reader, node: &Node, name: &str) -> Option<Entity> {
        Some(Entity { name: name.into(), ..Entity::default() })
    }

    /// Checks and completes a source that is read, after the keys that all such sources share.
    fn source(&self, reader: &mut Reader, settings: &SourceSettings, source: &mut Source) {
        reader.entity_source(self, settings, source);
    }

    /// Reads a `changed` that replaces a standard entity's own.
    fn changed(&self, reader: &mut Reader, node: &Node, source: &mut Source) {
        reader.changed_field(node, source);
    }

    /// The keys that it adds to a target. Targets of other types refuse them.
    fn target_keys(&self) -> Vec<KeySpec> {
        Vec::new()
    }

    /// The keys that it adds to a target's `batch`.
    fn batch_keys(&self) -> Vec<KeySpec> {
        Vec::new()
    }

    /// Adds to a route's `map` what its own keys of the target contribute to the payload. It is called for every route.
    fn extend_map(&self, reader: &mut Reader, route: &RouteSettings, map: Option<Value>) -> Option<Value> {
        map
    }

    /// Refuses the keys of a target that it cannot honour.
    fn check_target(&self, reader: &mut Reader, settings: &TargetSettings) {}

    /// The error and its help, if the entity cannot be written.
    fn read_only(&self, entity: &Entity) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Checks and completes a target that has `entity`.
    fn entity_target(&self, reader: &mut Reader, settings: &TargetSettings, map: Option<&Value>, target: &mut Target) {}

    /// Reads the target of a system with [`Role::Tables`]. The reader fills in the connection's name.
    fn table(&self, reader: &mut Reader, section: &Section, map: Option<&Value>) -> Option<Mirror> {
        None
    }

    /// Checks a target against the other routes, once the file has no other errors.
    fn check_among_routes(&self, reader: &mut Reader, config: &Config, route: &str, target: &Node) {}

    /// Checks a route that relies on this system's events. `node` is its trigger or its `approach`.
    fn check_events(&self, reader: &mut Reader, route: &Route, node: &Node) {}

    /// What `erpsync init --from` knows of it.
    fn starter(&self) -> Option<&dyn Starter> {
        None
    }
}

/// What the reader and the engine need to know of a type of connection. It is not stored with a configuration.
#[derive(Clone, Copy, Default)]
pub struct SystemCapabilities {
    pub role: Role,
    /// Whether a source needs only `entity`, because the system knows its keys and timestamps.
    pub knows_entities: bool,
    /// Whether a source can be read by key only if it has a `get` request.
    pub needs_get_request: bool,
    /// Whether the connector itself sends each partition's requests to that company.
    pub addresses_companies: bool,
    /// Whether a login may work for one company and fail for the next, so that a check should try several.
    pub has_rights_by_company: bool,
    /// Whether a person must allow access in a browser, with `erpsync connect`.
    pub needs_consent: bool,
    /// Whether timestamps that carry no zone are always in UTC.
    pub timestamps_are_utc: bool,
    /// Set if the system has webhooks in a format of its own, to which erpsync can subscribe.
    pub subscriptions: Option<Subscriptions>,
    /// Set if the connection's `url` is no web address.
    pub locate: Option<Locate>,
}

/// Says where a URL leads, once its secrets are filled in.
pub type Locate = fn(&str) -> Option<Endpoint>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Its records are read, and written one by one.
    #[default]
    Records,
    /// The connection is one queue, which can only be drained.
    Queue,
    /// It is only a target, whose tables mirror whole versions.
    Tables,
}

#[derive(Clone, Copy, Debug)]
pub struct Subscriptions {
    /// The default of the webhook's `check_every`.
    pub check_every: Duration,
    /// Whether they expire by themselves, so that erpsync may create them without `webhooks subscribe`.
    pub expire: bool,
}

/// Where a connection leads, without credentials and in one spelling. Its digest is stored, so it must not change.
#[derive(Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub scheme: &'static str,
    pub host: String,
    pub path: String,
    pub query: Vec<(String, String)>,
}

/// The types of connection that a program knows.
#[derive(Clone, Copy)]
pub struct Systems(pub &'static [&'static dyn System]);

impl Systems {
    /// Only the two protocols, for tests that need no particular system.
    pub const GENERIC: Self = Self(&[&OData, &Rest]);

    pub fn all(self) -> impl Iterator<Item = &'static dyn System> {
        self.0.iter().copied()
    }

    /// A type that this program lacks counts as `rest` here. Its connector then refuses to open it.
    pub fn of(self, connection: &Connection) -> &'static dyn System {
        self.all().find(|system| system.name() == connection.kind).unwrap_or(&Rest)
    }

    pub fn capabilities(self, connection: &Connection) -> SystemCapabilities {
        self.of(connection).capabilities()
    }

    /// The zone in which the connection's timestamps are read if they carry none.
    pub fn zone(self, connection: &Connection) -> TimeZone {
        if self.capabilities(connection).timestamps_are_utc { TimeZone::UTC } else { connection.zone() }
    }

    /// The systems that have a capability, for help texts and pages: "A, B or C".
    pub fn titles(self, has: fn(SystemCapabilities) -> bool) -> String {
        let titles = Vec::from_iter(self.all().filter(|it| has(it.capabilities())).map(|it| it.title())).join(", ");
        titles.rsplit_once(", ").map_or_else(|| titles.clone(), |(others, last)| format!("{others} or {last}"))
    }

    pub fn with_role(self, role: Role) -> impl Iterator<Item = &'static dyn System> {
        self.all().filter(move |system| system.capabilities().role == role)
    }
}
