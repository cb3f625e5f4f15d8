//! What erpsync knows of the named systems' standard entities.

mod business_central;
pub mod exact;
pub mod magento;
mod sap;

use erpsync_core::config::ConnectionKind;

type Names = &'static [&'static str];

#[derive(Clone, Debug, Default)]
pub struct Entity {
    /// As the system spells it.
    pub name: String,
    pub key: Names,
    pub key_type: KeyType,
    pub changed: Option<Changed>,
    pub label: Option<&'static str>,
    /// What is read where the route names no `fields`, and the system wants them named.
    pub fields: Names,
    /// What its events are called, if not as it is.
    pub topics: Names,
    /// Whether its events carry the key of a header, and not its own.
    pub is_line: bool,
    /// The payload fields that find a record again: the first, and those of the others that are mapped.
    pub matches: Names,
    /// Whether the system assigns the key and takes the same record twice, so that it is written once.
    pub is_document: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyType {
    #[default]
    Text,
    Whole,
    Guid,
}

#[derive(Clone, Copy, Debug)]
pub enum Changed {
    Field(&'static str),
    /// Grows with each change, and leads into a feed of changes and deletes.
    RowVersion(&'static str),
    Split {
        date: &'static str,
        time: Option<&'static str>,
        created: Option<&'static str>,
    },
}

/// Letter case does not count in `name`.
pub fn entity(kind: ConnectionKind, name: &str) -> Option<Entity> {
    let name = name.trim().trim_matches('/');
    match kind {
        ConnectionKind::SapB1 => sap::entity(name),
        ConnectionKind::ExactOnline => exact::entity(name),
        ConnectionKind::BusinessCentral => business_central::entity(name),
        ConnectionKind::Magento => magento::entity(name),
        ConnectionKind::Odata | ConnectionKind::Rest | ConnectionKind::Sqs | ConnectionKind::Postgres => None,
    }
}

fn spelling(names: impl IntoIterator<Item = &'static str>, written: &str) -> Option<&'static str> {
    names.into_iter().find(|name| name.eq_ignore_ascii_case(written))
}
