//! The error of parsing or evaluating an expression.

use std::fmt;

use serde_json::Value;

/// Why an expression could not be read or computed. It never quotes a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExprError(Box<Details>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Details {
    cause: String,
    /// The start of the value at fault. Kept apart from the cause, so that it can be withheld.
    excerpt: Option<String>,
    help: Option<String>,
    path: Vec<PathSegment>,
    is_misspelling: bool,
}

/// One step into a mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PathSegment {
    Field(String),
    Index(usize),
}

impl ExprError {
    pub(super) fn new(cause: impl Into<String>) -> Self {
        Self(Box::new(Details { cause: cause.into(), ..Details::default() }))
    }

    pub(super) fn expected(what: &str, found: &Value) -> Self {
        const MOST_SHOWN: usize = 40;
        let kind = match found {
            Value::Null => "null",
            Value::Bool(_) => "the value",
            Value::Number(_) => "the number",
            Value::String(_) => "the text",
            Value::Array(_) => "a list",
            Value::Object(_) => "an object",
        };
        let mut error = Self::new(format!("expected {what}, but found {kind}"));
        if matches!(found, Value::Bool(_) | Value::Number(_) | Value::String(_)) {
            let mut shown = found.to_string();
            if let Some((end, _)) = shown.char_indices().nth(MOST_SHOWN) {
                shown.replace_range(end.., "…");
            }
            error.0.excerpt = Some(shown);
        }
        error
    }

    pub(super) fn misspelling(written: &str, meant: &str) -> Self {
        let mut error =
            Self::new(format!("there is no field `{written}`")).with_help(format!("did you mean `{meant}`?"));
        error.0.is_misspelling = true;
        error
    }

    pub(super) fn is_misspelling(&self) -> bool {
        self.0.is_misspelling
    }

    pub(super) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub(super) fn without_excerpt(mut self) -> Self {
        self.0.excerpt = self.0.excerpt.map(|_| "(not shown)".into());
        self
    }

    pub(super) fn in_function(mut self, name: &str) -> Self {
        self.0.cause = format!("{name}(): {}", self.0.cause);
        self
    }

    pub(super) fn in_field(mut self, name: &str) -> Self {
        self.0.path.insert(0, PathSegment::Field(name.into()));
        self
    }

    pub(super) fn in_item(mut self, index: usize) -> Self {
        self.0.path.insert(0, PathSegment::Index(index));
        self
    }

    pub(crate) fn cause(&self) -> String {
        match &self.0.excerpt {
            Some(excerpt) => format!("{} {excerpt}", self.0.cause),
            None => self.0.cause.clone(),
        }
    }

    pub(crate) fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    pub(crate) fn path(&self) -> &[PathSegment] {
        &self.0.path
    }
}

impl fmt::Display for ExprError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.path().iter().enumerate() {
            match step {
                PathSegment::Field(name) if position == 0 => f.write_str(name)?,
                PathSegment::Field(name) => write!(f, ".{name}")?,
                PathSegment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        if !self.path().is_empty() {
            f.write_str(": ")?;
        }
        f.write_str(&self.cause())?;
        self.help().map_or(Ok(()), |help| write!(f, "; {help}"))
    }
}

impl std::error::Error for ExprError {}
