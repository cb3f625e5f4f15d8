//! Checks a template's syntax, and that it reads only the variables that exist where it stands.

use erpsync_core::config::TemplateText;

use crate::credentials::is_worth_hiding;
use crate::expr::lints::{self, Lint};
use crate::system::{Node, Reader};
use crate::{ExprError, Template, is_secret_name, suggest};

/// The variables that an expression can read.
#[derive(Clone)]
pub enum Visible<'a> {
    /// A row's fields, which can have any name, but no secrets.
    Row,
    /// A row, and other routes.
    Related,
    Only(Vec<&'a str>),
}

impl<'a> Visible<'a> {
    pub fn only(names: &[&'a str]) -> Self {
        Self::Only(names.into())
    }

    pub(super) fn connection() -> Self {
        Self::only(&["secrets", "partition"])
    }

    pub(super) fn and(&self, more: &[&'a str]) -> Self {
        match self {
            Self::Row | Self::Related => self.clone(),
            Self::Only(names) => Self::Only([names, more].concat()),
        }
    }

    fn has(&self, name: &str) -> bool {
        match self {
            Self::Row | Self::Related => name != "secrets",
            Self::Only(names) => names.contains(&name),
        }
    }
}

pub fn reads(text: &str, variable: &str) -> bool {
    Template::parse(text).is_ok_and(|template| template.reads(variable).is_used())
}

impl Reader<'_> {
    pub(super) fn template(&mut self, node: &Node, visible: &Visible) -> Option<TemplateText> {
        let text = self.text(node)?;
        self.check_template(node, &text, visible).map(|_| text)
    }

    pub fn check_template(&mut self, node: &Node, text: &str, visible: &Visible) -> Option<Template> {
        let template = Template::parse(text).map_err(|error| self.expression_error(node, &error)).ok()?;
        let errors_before = self.errors.len();
        for (name, field) in template.uses() {
            if !visible.has(name) {
                self.unknown_name(node, name, visible);
            } else if name == "secrets" && !field.is_some_and(is_secret_name) {
                let help = "write `secrets.NAME`: at most 128 letters, digits and `_`, not starting with a digit";
                self.error(node, "this does not name a secret", help);
            }
        }
        match lints::find(text, if let Visible::Only(names) = visible { names } else { &[] }) {
            Some(Lint::Error(lint)) => self.expression_error(node, &lint),
            Some(Lint::Warning(lint)) => self.warn(node, lint.cause(), lint.help().unwrap_or_default()),
            None => {}
        }
        template.route_calls().iter().for_each(|call| self.note_reference(node, call, visible));
        (self.errors.len() == errors_before).then_some(template)
    }

    pub fn expression_error(&mut self, node: &Node, error: &ExprError) {
        self.error(node, error.cause(), error.help().unwrap_or("rewrite the expression"));
    }

    fn unknown_name(&mut self, node: &Node, name: &str, visible: &Visible) {
        let names = match visible {
            Visible::Only(names) if name != "secrets" => names,
            _ => {
                let help = "move the credential to the connection's `auth`, `headers` or `url`";
                return self.error(node, "`secrets` can be read only in a connection", help);
            }
        };
        let mut help = if names.is_empty() { "write a fixed value".into() } else { suggest::choose_from(name, names) };
        if visible.has("payload") && !visible.has("response") && suggest::closest(name, names).is_none() {
            help.push_str(&format!("; a mapped field is `payload.{name}`"));
        }
        self.error(node, format!("`{name}` is not known here"), help);
    }

    /// A template in a connection that may hold a credential: its problems quote none of it.
    pub(super) fn private_template(&mut self, node: &Node) -> Option<TemplateText> {
        let text = self.text(node)?;
        if !reads(&text, "secrets") {
            self.hide(node);
        }
        let (errors_before, warnings_before) = (self.errors.len(), self.warnings.len());
        let is_valid = self.check_template(node, &text, &Visible::connection()).is_some();
        self.warnings.truncate(warnings_before);
        if is_valid {
            return Some(text);
        }
        self.errors.truncate(errors_before);
        let help = "write `${secrets.NAME}`, with letters, digits and `_` in the name; a literal `${` is `$${`, and \
                    `${'$text'}` gives text that would be taken for a mistyped expression";
        self.refuse(node, "this expression is not valid, or reads something other than a secret or `partition`", help)
    }

    /// Hides a value that is written under a credential's name, also at the anchor that an alias copies it from.
    pub(super) fn hide_written(&mut self, node: &Node) {
        if node.scalar().is_some_and(is_worth_hiding) {
            self.hide(node);
        }
    }

    pub(super) fn credential(&mut self, node: &Node) -> Option<TemplateText> {
        let text = self.private_template(node)?;
        if !text.is_empty() && !reads(&text, "secrets") {
            self.warn_of_credential(node);
        }
        Some(text)
    }

    pub fn warn_of_credential(&mut self, node: &Node) {
        let help = "write `${secrets.NAME}` in the connection, and store the value with `erpsync secret set NAME`";
        self.warn(node, "a credential is written in the file, and will be stored with the configuration", help);
    }
}
