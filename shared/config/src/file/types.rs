//! The types that a [`Field`](super::settings::Field) can have: each gives its JSON Schema, and most can be read.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use erpsync_core::config::{JsonPath, TemplateText};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::reader::Reader;
use super::yaml::Node;

/// A type that is read in the same way wherever it stands. Others are read with [`Reader::read_with`].
pub trait Read {
    type Value;

    /// Gives `None` after it has reported why.
    fn read(reader: &mut Reader, node: &Node) -> Option<Self::Value>;
}

/// Implements `JsonSchema` with a schema that is written out wherever the type is used.
macro_rules! inline_schema {
    ([$($generics:tt)*] $type:ty, |$generator:pat_param| $schema:expr) => {
        impl<$($generics)*> schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema($generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema
            }
        }
    };
}
pub(super) use inline_schema;

/// Declares types by their schema and, after `=>`, what they are read as and by which method of the reader.
macro_rules! types {
    ($($(#[$doc:meta])* $name:ident $schema:tt $(=> $value:ty, $read:ident)?;)*) => {$(
        $(#[$doc])*
        pub enum $name {}

        inline_schema!([] $name, |_| json_schema!($schema));

        $(impl Read for $name {
            type Value = $value;

            fn read(reader: &mut Reader, node: &Node) -> Option<$value> {
                reader.$read(node)
            }
        })?
    )*};
}

types! {
    /// Text whose meaning depends on its key.
    Text {"type": "string"};
    TextOrNumber {"type": ["string", "number"]};
    Scalar {"type": ["string", "number", "boolean"]};
    Object {"type": "object"};
    /// Fields, a list or a single value, in which `${…}` computes.
    Tree {"type": ["object", "array", "string", "number", "boolean"]};
    /// One expression that is true or false.
    Condition {
        "type": "string",
        "pattern": r"^\s*\$\{[\s\S]*\}\s*$",
        "patternErrorMessage": "Put the whole condition inside ${…}."
    };
    /// Text that is not empty and is not computed.
    Literal {"type": "string"} => String, literal;
    /// The name of a connection, a route or a lane.
    Name {"type": ["string", "integer"], "pattern": "^[A-Za-z0-9_-]{1,64}$"} => String, literal;
    /// One field's name, or a list of different ones.
    Names {
        "type": ["string", "number", "array"],
        "items": {"type": ["string", "number"]},
        "uniqueItems": true
    } => Vec<String>, fields;
    /// Leads into a JSON document: `a.b` or `/a/b`.
    FieldPath {"type": "string"} => JsonPath, json_path;
    Flag {"type": "boolean"} => bool, boolean;
    /// A flag that only makes sense as `true`.
    True {"const": true} => bool, boolean;
    Period {
        "type": ["string", "integer"],
        "pattern": "^([0-9]+ *[smhdSMHD]|0)$",
        "minimum": 0,
        "maximum": 0,
        "patternErrorMessage": "Write a whole number and a unit, as in 90s, 5m, 2h or 1d."
    } => Duration, duration;
    /// It is read in hundredths of a percent.
    Percentage {"type": "string", "pattern": r"^[0-9]+(\.[0-9]{0,2})? *%$"} => u32, percentage;
    Zone {"type": "string", "examples": ["UTC", "Europe/Amsterdam"]} => String, timezone;
    /// A part of a login, such as a user's name. It may read secrets, and no problem quotes it.
    Private {"type": ["string", "number"]} => TemplateText, private_template;
    /// Like [`Private`], with a warning if it is written out instead of being kept as a secret.
    Credential {
        "type": ["string", "number"],
        "description": "Write it as ${secrets.NAME}, and store it with `erpsync secret set NAME`."
    } => TemplateText, credential;
}

/// The example for a required [`Credential`].
pub const SECRET: &str = "\"${secrets.NAME}\"";

/// A duration of whole minutes, as the file has it.
pub fn in_minutes(duration: Duration) -> String {
    format!("{}m", duration.as_secs() / 60)
}

/// A whole number from `MIN` to `MAX`.
pub struct Whole<T, const MIN: i64, const MAX: i64>(PhantomData<T>);

inline_schema!([T, const MIN: i64, const MAX: i64] Whole<T, MIN, MAX>, |_| {
    json_schema!({"type": "integer", "minimum": MIN, "maximum": MAX})
});

impl<T: FromStr + Copy + Into<i128>, const MIN: i64, const MAX: i64> Read for Whole<T, MIN, MAX> {
    type Value = T;

    fn read(reader: &mut Reader, node: &Node) -> Option<T> {
        let is_in_range = |number: &T| (i128::from(MIN)..=MAX.into()).contains(&(*number).into());
        reader.text(node)?.trim().parse().ok().filter(is_in_range).or_else(|| {
            let help = format!("write one from {MIN} to {MAX}, in digits only");
            reader.refuse(node, "expected a whole number within range", help)
        })
    }
}

/// An enum with the words that the file has for its variants.
pub trait Choices: Copy + 'static {
    const CHOICES: &[(&str, Self)];
}

/// One of the words of `T`.
pub struct OneOf<T>(PhantomData<T>);

inline_schema!([T: Choices] OneOf<T>, |_| {
    json_schema!({"enum": Vec::from_iter(T::CHOICES.iter().map(|(word, _)| word))})
});

impl<T: Choices> Read for OneOf<T> {
    type Value = T;

    fn read(reader: &mut Reader, node: &Node) -> Option<T> {
        reader.choice(node, T::CHOICES)
    }
}

/// Values under keys that the user chooses.
pub struct MapOf<T>(PhantomData<T>);

inline_schema!([T: JsonSchema] MapOf<T>, |generator| {
    json_schema!({"type": ["object", "null"], "additionalProperties": generator.subschema_for::<T>()})
});

/// Sections under their [`Name`]s.
pub struct ByName<T>(PhantomData<T>);

inline_schema!([T: JsonSchema] ByName<T>, |generator| {
    let mut schema = MapOf::<T>::json_schema(generator);
    schema.insert("propertyNames".into(), Name::json_schema(generator).into());
    schema
});

/// A list, or one item without the list around it.
pub struct OneOrMore<T>(PhantomData<T>);

inline_schema!([T: JsonSchema] OneOrMore<T>, |generator| {
    let item = generator.subschema_for::<T>();
    json_schema!({"if": {"type": "array"}, "then": {"items": item}, "else": item})
});

/// Like [`OneOrMore`], for a key that may be left without a value.
pub struct AnyNumberOf<T>(PhantomData<T>);

inline_schema!([T: JsonSchema] AnyNumberOf<T>, |generator| {
    json_schema!({"if": {"type": "null"}, "else": OneOrMore::<T>::json_schema(generator)})
});

/// An object whose `type` is one of the words of `T`, and decides which other keys it has.
pub struct Tagged<T>(PhantomData<T>);

pub trait Variants: Choices {
    const NAME: &str;

    /// With `type` first.
    fn keys(self) -> Vec<super::settings::KeySpec>;
}

impl<T: Variants> JsonSchema for Tagged<T> {
    fn schema_name() -> Cow<'static, str> {
        T::NAME.into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let variants: Vec<_> = T::CHOICES.iter().map(|(word, variant)| (*word, variant.keys())).collect();
        super::schema::tagged_schema(generator, &variants)
    }
}
