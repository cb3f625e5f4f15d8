//! What a system knows of one of its standard entities, so that a route need only name it.

pub type NameList = &'static [&'static str];

#[derive(Clone, Debug, Default)]
pub struct Entity {
    /// As the system spells it.
    pub name: String,
    pub key: NameList,
    pub key_type: KeyType,
    pub changed: Option<Changed>,
    pub label: Option<&'static str>,
    /// The default of `fields`, for a system that wants them named.
    pub fields: NameList,
    /// What its events are called, if not by its name.
    pub topics: NameList,
    /// Whether it is a document's line, whose events carry the key of the document.
    pub is_line: bool,
    /// The payload fields that find a record again: the first, and those of the others that are mapped.
    pub matches: NameList,
    /// Whether the system assigns the key and accepts duplicates. Such a record is written only once.
    pub is_document: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyType {
    #[default]
    Text,
    Whole,
    Guid,
}

/// Where a record says when it last changed.
#[derive(Clone, Copy, Debug)]
pub enum Changed {
    Field(&'static str),
    /// A number that grows with each change, and is a position in a feed of changes and deletes.
    RowVersion(&'static str),
    Split {
        date: &'static str,
        time: Option<&'static str>,
        created: Option<&'static str>,
    },
}

/// The name that equals `written` but for letter case.
pub fn spelling(names: impl IntoIterator<Item = &'static str>, written: &str) -> Option<&'static str> {
    names.into_iter().find(|name| name.eq_ignore_ascii_case(written))
}
