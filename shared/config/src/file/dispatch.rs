//! The rules of a route's `dispatch`. [`super::inheritance`] checks them against the routes that they name.

use erpsync_core::config::{Dispatch, TemplateText};

use crate::system::{Condition, Field, Names, Node, Reader, True, Visible};

crate::settings! {
    pub struct DispatchRule {
        /// Every rule whose condition holds gets the record.
        when: Field<Condition>,
        /// In place of `when`: gets the records that match no other rule.
        otherwise: Field<True>,
        /// The route or routes that get the record.
        to: Field<Names> = required("ROUTE"),
    } + {"oneOf": [{"required": ["when"]}, {"required": ["otherwise"]}]}
}

impl Reader<'_> {
    pub(super) fn dispatch(&mut self, node: &Node) -> Option<Vec<Dispatch>> {
        Some(node.items_or_none().iter().filter_map(|rule| self.dispatch_rule(rule)).flatten().collect())
    }

    /// One for each route in `to`.
    fn dispatch_rule(&mut self, node: &Node) -> Option<Vec<Dispatch>> {
        let rule: DispatchRule = self.settings(node, "a dispatch rule")?;
        let when = self.dispatch_condition(&rule);
        let routes = self.read_with(&rule.to, Self::names)?;
        if routes.is_empty() {
            return self.refuse(rule.to.node()?, "`to` names no route", "name the route that gets these records");
        }
        let when = when?;
        Some(routes.into_iter().map(|to| Dispatch { when: when.clone(), to }).collect())
    }

    /// `Some(None)` stands for `otherwise`.
    fn dispatch_condition(&mut self, rule: &DispatchRule) -> Option<Option<TemplateText>> {
        match (rule.when.node(), rule.otherwise.node()) {
            (Some(when), None) => self.condition(when, &Visible::Row, "${Country == \"NL\"}").map(Some),
            (None, Some(otherwise)) => match self.boolean(otherwise)? {
                true => Some(None),
                false => self.refuse(otherwise, "`otherwise` can only be `true`", "give the rule a `when` instead"),
            },
            (Some(_), Some(otherwise)) => {
                let help = "make each a rule of its own, starting with `- `";
                self.refuse(otherwise, "a dispatch rule has only one of `when` and `otherwise`", help)
            }
            (None, None) if rule.when.may_be_set() || rule.otherwise.may_be_set() => None,
            (None, None) => {
                let help = "add `when: \"${…}\"`, or `otherwise: true` for the records that match no other rule";
                self.refuse(&rule.section.node, "a dispatch rule needs `when` or `otherwise`", help)
            }
        }
    }
}
