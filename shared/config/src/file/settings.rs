//! Declares the keys of a section once, for both the reader and the JSON Schema.
//!
//! [`settings!`](crate::settings) turns a struct into a list of [`KeySpec`]s. The reader checks a section's keys
//! against that list, and the schema is built from it. Each [`Field`] keeps its YAML node and is read on demand, so
//! that checks can depend on other keys and still report a line and a column.

use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

use super::yaml::{Entry, Node};

/// Declares the keys of a section. A doc comment is the key's description in the JSON Schema.
///
/// A member is a [`Field`], or another settings struct whose keys are included at that point. After `=` comes a
/// method of [`KeySpec`]. The JSON after `+` is added to the section's schema.
///
/// ```
/// use erpsync_config::system::{Field, Literal, Period};
///
/// erpsync_config::settings! {
///     struct Mailbox {
///         /// The folder that is read.
///         folder: Field<Literal> = required("INBOX"),
///         /// How long to wait for new mail.
///         wait: Field<Period>,
///     }
/// }
/// ```
#[macro_export]
macro_rules! settings {
    ($(
        $(#[doc = $about:literal])*
        $visibility:vis struct $name:ident {
            $($(#[doc = $doc:literal])* $field:ident: $member:ty $(= $method:ident($argument:expr))?,)*
        }
        $(+ $more:tt)?
    )*) => {$(
        $(#[doc = $about])*
        #[allow(dead_code, reason = "a key may be declared only for the schema, or to be refused")]
        $visibility struct $name {
            pub section: $crate::system::Section,
            $($(#[doc = $doc])* pub $field: $member,)*
        }

        impl $crate::system::Settings for $name {
            fn keys() -> Vec<$crate::system::KeySpec> {
                [$(<$member as $crate::system::Member>::declare(
                    $crate::system::KeySpec::new(stringify!($field), concat!($($doc),*))$(.$method($argument))?
                )),*].concat()
            }

            fn bind(section: &$crate::system::Section) -> Self {
                Self { section: section.clone(), $($field: $crate::system::Member::find(stringify!($field), section),)* }
            }
        }

        impl ::schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut ::schemars::SchemaGenerator) -> ::schemars::Schema {
                let keys = <Self as $crate::system::Settings>::keys();
                $crate::system::section_schema(generator, &keys, &[$(::schemars::json_schema!($more))?])
            }
        }
    )*};
}

/// A struct that [`settings!`](crate::settings) declares.
pub trait Settings: Sized {
    fn keys() -> Vec<KeySpec>;

    /// The section's values under this struct's keys.
    fn bind(section: &Section) -> Self;

    /// Looks into a node whose keys are checked elsewhere.
    fn of(node: &Node) -> Self {
        Self::bind(&Section { node: node.clone(), what: "".into(), keys: [].into(), suggested: [].into() })
    }
}

/// What a settings struct consists of: fields, and other settings structs.
pub trait Member {
    fn declare(key: KeySpec) -> Vec<KeySpec>;
    fn find(name: &'static str, section: &Section) -> Self;
}

impl<T: JsonSchema> Member for Field<T> {
    fn declare(key: KeySpec) -> Vec<KeySpec> {
        vec![KeySpec { schema: SchemaGenerator::subschema_for::<T>, ..key }]
    }

    fn find(name: &'static str, section: &Section) -> Self {
        Self(Setting { name: name.trim_start_matches("r#"), section: section.clone() }, PhantomData)
    }
}

impl<S: Settings> Member for S {
    fn declare(_: KeySpec) -> Vec<KeySpec> {
        S::keys()
    }

    fn find(_: &'static str, section: &Section) -> Self {
        S::bind(section)
    }
}

/// The declaration of a key.
#[derive(Clone)]
pub struct KeySpec {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) schema: fn(&mut SchemaGenerator) -> Schema,
    /// Set if the key is required.
    pub(super) example: Option<&'static str>,
    pub(super) default: Option<Value>,
    /// Set if the key is refused.
    pub(super) refusal: Option<&'static str>,
}

impl KeySpec {
    pub fn new(name: &'static str, description: &'static str) -> Self {
        let name = name.trim_start_matches("r#");
        Self { name, description, schema: |_| true.into(), example: None, default: None, refusal: None }
    }

    /// Reading the key reports an error if it is missing, and suggests the example.
    pub fn required(self, example: &'static str) -> Self {
        Self { example: Some(example), ..self }
    }

    /// The default that editors show.
    pub fn default(self, value: impl Into<Value>) -> Self {
        Self { default: Some(value.into()), ..self }
    }

    /// For a key that other types of connection take: this type refuses it, and gives this help.
    pub fn refused(self, help: &'static str) -> Self {
        Self { refusal: Some(help), ..self }
    }
}

/// Joins lists of keys. A later key replaces an earlier one of the same name, and takes its position.
pub(crate) fn merged(lists: impl IntoIterator<Item = Vec<KeySpec>>) -> Vec<KeySpec> {
    let mut keys: Vec<KeySpec> = Vec::new();
    for key in lists.into_iter().flatten() {
        match keys.iter_mut().find(|earlier| earlier.name == key.name) {
            Some(earlier) => *earlier = key,
            None => keys.push(key),
        }
    }
    keys
}

/// A YAML map whose keys have been checked.
#[derive(Clone)]
pub struct Section {
    pub node: Node,
    /// What messages call it, such as "a route".
    pub(super) what: Rc<str>,
    pub(super) keys: Rc<[KeySpec]>,
    /// Keys that were suggested for a misspelt one, and so are not reported as missing too.
    pub(super) suggested: Rc<[&'static str]>,
}

/// One key of one section, whether or not the file sets it.
pub struct Setting {
    pub name: &'static str,
    pub section: Section,
}

impl Setting {
    pub fn entry(&self) -> Option<&Entry> {
        self.section.node.entry(self.name)
    }

    pub fn node(&self) -> Option<&Node> {
        self.section.node.get(self.name)
    }

    /// Where to report a problem: at the value, or at the section if there is none.
    pub fn node_or_section(&self) -> &Node {
        self.node().unwrap_or(&self.section.node)
    }

    /// The example that it is declared with, if it is required.
    pub(super) fn example(&self) -> Option<&'static str> {
        self.section.keys.iter().find(|key| key.name == self.name)?.example
    }

    pub fn is_set(&self) -> bool {
        self.node().is_some()
    }

    /// Whether the key is set, or a misspelt key probably stands for it.
    pub fn may_be_set(&self) -> bool {
        self.is_set() || self.section.suggested.contains(&self.name)
    }

    /// Whether the value is this word, in any letter case.
    pub fn is_word(&self, word: &str) -> bool {
        self.node().is_some_and(|node| node.is_word(word))
    }
}

/// A setting whose value has the type `T`.
pub struct Field<T>(Setting, PhantomData<T>);

impl<T> Deref for Field<T> {
    type Target = Setting;

    fn deref(&self) -> &Setting {
        &self.0
    }
}
