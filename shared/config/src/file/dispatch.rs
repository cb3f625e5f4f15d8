//! A route's `dispatch`, each rule by itself.

use erpsync_core::config::{Dispatch, TemplateText};

use super::reader::{Reader, Section};
use super::templates::Sees;
use super::yaml::Node;

const KEYS: &[&str] = &["when", "otherwise", "to"];

impl Reader<'_> {
    pub(super) fn dispatch(&mut self, node: &Node) -> Option<Vec<Dispatch>> {
        Some(node.items_or_none().iter().filter_map(|rule| self.dispatch_rule(rule)).flatten().collect())
    }

    /// One for each route in `to`.
    fn dispatch_rule(&mut self, node: &Node) -> Option<Vec<Dispatch>> {
        let section = self.section(node, "a dispatch rule", KEYS)?;
        let when = self.dispatch_condition(&section);
        let routes = self.required(&section, "to", "ROUTE", Self::names)?;
        if routes.is_empty() {
            return self.refuse(section.get("to")?, "`to` names no route", "name the route that gets these records");
        }
        let when = when?;
        Some(routes.into_iter().map(|to| Dispatch { when: when.clone(), to }).collect())
    }

    /// `Some(None)` stands for `otherwise`.
    fn dispatch_condition(&mut self, section: &Section) -> Option<Option<TemplateText>> {
        match (section.get("when"), section.get("otherwise")) {
            (Some(when), None) => self.condition(when, &Sees::Row, "${Country == \"NL\"}").map(Some),
            (None, Some(otherwise)) => match self.truth(otherwise)? {
                true => Some(None),
                false => self.refuse(otherwise, "`otherwise` can only be `true`", "give the rule a `when` instead"),
            },
            (Some(_), Some(otherwise)) => {
                let mend = "make each a rule of its own, starting with `- `";
                self.refuse(otherwise, "a dispatch rule has only one of `when` and `otherwise`", mend)
            }
            (None, None) if section.may_have("when") || section.may_have("otherwise") => None,
            (None, None) => {
                let mend = "add `when: \"${…}\"`, or `otherwise: true` for the records that match no other rule";
                self.refuse(section.node, "a dispatch rule needs `when` or `otherwise`", mend)
            }
        }
    }
}
