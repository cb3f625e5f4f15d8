//! Checks a template's syntax, and the names that it sees at its place.

use erpsync_core::config::TemplateText;

use super::reader::Reader;
use super::yaml::Node;
use crate::credentials::is_worth_hiding;
use crate::expr::slips::{self, Slip};
use crate::{ExprError, Template, is_secret_name, suggest};

/// What an expression sees.
#[derive(Clone)]
pub(super) enum Sees<'a> {
    /// A row's fields, which can have any name, but no secrets.
    Row,
    /// A row, and other routes.
    Related,
    Only(Vec<&'a str>),
}

impl<'a> Sees<'a> {
    pub(super) fn only(names: &[&'a str]) -> Self {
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

pub(super) fn reads(text: &str, variable: &str) -> bool {
    Template::parse(text).is_ok_and(|template| template.reads(variable).is_used())
}

impl Reader<'_> {
    pub(super) fn template(&mut self, node: &Node, sees: &Sees) -> Option<TemplateText> {
        let text = self.text(node)?;
        self.check_template(node, &text, sees).map(|_| text)
    }

    pub(super) fn check_template(&mut self, node: &Node, text: &str, sees: &Sees) -> Option<Template> {
        let template = Template::parse(text).map_err(|error| self.expression_error(node, &error)).ok()?;
        let errors_before = self.errors.len();
        for (name, field) in template.uses() {
            if !sees.has(name) {
                self.unseen_name(node, name, sees);
            } else if name == "secrets" && !field.is_some_and(is_secret_name) {
                let mend = "write `secrets.NAME`: at most 128 letters, digits and `_`, not starting with a digit";
                self.error(node, "this does not name a secret", mend);
            }
        }
        match slips::find(text, if let Sees::Only(names) = sees { names } else { &[] }) {
            Some(Slip::Certain(slip)) => self.expression_error(node, &slip),
            Some(Slip::Possible(slip)) => self.warn(node, slip.cause(), slip.mend().unwrap_or_default()),
            None => {}
        }
        template.questions().iter().for_each(|question| self.note_question(node, question, sees));
        (self.errors.len() == errors_before).then_some(template)
    }

    pub(super) fn expression_error(&mut self, node: &Node, error: &ExprError) {
        self.error(node, error.cause(), error.mend().unwrap_or("rewrite the expression"));
    }

    fn unseen_name(&mut self, node: &Node, name: &str, sees: &Sees) {
        let names = match sees {
            Sees::Only(names) if name != "secrets" => names,
            _ => {
                let mend = "move the credential to the connection's `auth`, `headers` or `url`";
                return self.error(node, "`secrets` can be read only in a connection", mend);
            }
        };
        let mut mend = if names.is_empty() { "write a fixed value".into() } else { suggest::choose_from(name, names) };
        if sees.has("payload") && !sees.has("response") && suggest::closest(name, names).is_none() {
            mend.push_str(&format!("; a mapped field is `payload.{name}`"));
        }
        self.error(node, format!("`{name}` is not known here"), mend);
    }

    /// A template in a connection that may hold a credential: its problems quote none of it.
    pub(super) fn discreet_template(&mut self, node: &Node) -> Option<TemplateText> {
        let text = self.text(node)?;
        if !reads(&text, "secrets") {
            self.hide(node);
        }
        let (errors_before, warnings_before) = (self.errors.len(), self.warnings.len());
        let is_sound = self.check_template(node, &text, &Sees::connection()).is_some();
        self.warnings.truncate(warnings_before);
        if is_sound {
            return Some(text);
        }
        self.errors.truncate(errors_before);
        let mend = "write `${secrets.NAME}`, with letters, digits and `_` in the name; a literal `${` is `$${`, and \
                    `${'$text'}` gives text that would be taken for a mistyped expression";
        self.refuse(node, "this expression is not valid, or reads something other than a secret or `partition`", mend)
    }

    /// Hides what is written under a credential's name, also where an alias has it from.
    pub(super) fn hide_written(&mut self, node: &Node) {
        if node.scalar().is_some_and(is_worth_hiding) {
            self.hide(node);
        }
    }

    pub(super) fn credential(&mut self, node: &Node) -> Option<TemplateText> {
        let text = self.discreet_template(node)?;
        if !text.is_empty() && !reads(&text, "secrets") {
            self.warn_of_credential(node);
        }
        Some(text)
    }

    pub(super) fn warn_of_credential(&mut self, node: &Node) {
        let mend = "write `${secrets.NAME}` in the connection, and store the value with `erpsync secret set NAME`";
        self.warn(node, "a credential is written in the file, and will be stored with the configuration", mend);
    }
}
