//! Sources on named systems, whose standard entities need only be named.

use erpsync_core::config::{ConnectionKind, RowValue, Source, SplitStamp};

use super::reader::{Reader, Section};
use super::yaml::{Content, Node};
use crate::suggest;
use crate::systems::{self, Changed, Entity, exact, magento};

impl Reader<'_> {
    pub(super) fn named_source(&mut self, section: &Section, kind: ConnectionKind, source: &mut Source) {
        self.forbid(section, &["list", "get", "rows"], "a source of this system", "remove it: `entity` is enough");
        source.page_size = self.optional(section, "paging", Self::odata_page_size);
        let Some((node, written)) = self.require(section, "entity", "Items").zip(source.entity.clone()) else { return };
        let Some(entity) = self.standard_entity(node, kind, &written) else { return };
        if section.get("key").is_none() {
            source.key = entity.key.iter().map(|field| field.to_string()).collect();
        }
        if source.key.is_empty() {
            self.require(section, "key", "Code");
        }
        self.named_stamp(section, kind, &entity, source);
        let is_read = |field: &&str| source.fields.is_empty() || source.fields.iter().any(|own| own == field);
        source.label = source.label.take().or(entity.label.filter(is_read).map(|it| RowValue::Field(it.into())));
        source.topics = entity.topics.iter().map(|topic| topic.to_string()).collect();
        let has_other_key = !entity.key.is_empty() && source.key != entity.key;
        source.widens_events = kind.is_erp() && (source.has_change_feed || entity.is_line || has_other_key);
        match kind {
            ConnectionKind::ExactOnline => self.exact_source(section, &entity, source),
            ConnectionKind::BusinessCentral => self.refuse_lambda(section, source),
            ConnectionKind::Magento => self.magento_source(section, source),
            _ => {}
        }
        source.entity = Some(entity.name);
    }

    /// An entity that is not a standard one gets the system's usual key, unless the system has no others.
    pub(super) fn standard_entity(&mut self, node: &Node, kind: ConnectionKind, written: &str) -> Option<Entity> {
        if let Some(known) = systems::entity(kind, written) {
            return Some(known);
        }
        let name = written.trim().trim_matches('/');
        let key: &[&str] = match kind {
            ConnectionKind::Magento => {
                let mend = suggest::choose_from(name, magento::ENTITIES);
                return self.refuse(node, format!("a magento connection has no entity `{name}`"), mend);
            }
            ConnectionKind::ExactOnline if exact::is_sync(name) || !name.contains('/') => {
                let all: Vec<String> = exact::sync_endpoints().map(|(path, _)| path).collect();
                let ending = format!("/{}", name.to_lowercase());
                let closest = all.iter().map(String::as_str).find(|path| path.to_lowercase().ends_with(&ending));
                let mend = match closest.or(suggest::closest(name, &all.iter().map(String::as_str).collect::<Vec<_>>()))
                {
                    Some(path) => format!("did you mean `{path}`?"),
                    None => "write it as in `sync/CRM/Accounts`, `bulk/CRM/Accounts` or `CRM/Accounts`".into(),
                };
                return self.refuse(node, format!("`{name}` is no endpoint of Exact Online that erpsync knows"), mend);
            }
            ConnectionKind::ExactOnline => &["ID"],
            ConnectionKind::BusinessCentral => &["id"],
            _ => &[],
        };
        Some(Entity { name: name.into(), key, ..Entity::default() })
    }

    fn named_stamp(&mut self, section: &Section, kind: ConnectionKind, entity: &Entity, source: &mut Source) {
        let field = |name: &str| Some(RowValue::Field(name.into()));
        match (section.get("changed"), entity.changed) {
            (_, Some(Changed::RowVersion(name))) => {
                let mend = "remove it: a sync endpoint is read whole, by its own position";
                self.forbid(section, &["changed", "filter", "expand", "paging"], "a sync endpoint", mend);
                (source.changed, source.has_change_feed) = (field(name), true);
            }
            (None, None) => {}
            (None, Some(Changed::Field(name))) => source.changed = field(name),
            (None, Some(Changed::Split { date, time, created })) => {
                let (time, created) = (time.map(str::to_owned), created.map(str::to_owned));
                set_split_stamp(source, SplitStamp { date: date.into(), time, created });
            }
            (Some(node), _) if node.is_word("none") => {}
            (Some(node), _) if kind == ConnectionKind::SapB1 && matches!(node.content, Content::List(_)) => {
                let mut fields = self.fields(node).unwrap_or_default().into_iter();
                match (fields.next(), fields.next(), fields.next()) {
                    (Some(date), time, None) => set_split_stamp(source, SplitStamp { date, time, created: None }),
                    _ => self.error(
                        node,
                        "`changed` takes a date field and a time field",
                        "write `[UpdateDate, UpdateTime]`",
                    ),
                }
            }
            (Some(node), _) => {
                source.changed = self.row_value(node);
                self.refuse_computed_stamp(section, source);
            }
        }
    }

    fn exact_source(&mut self, section: &Section, entity: &Entity, source: &mut Source) {
        if let Some(node) = section.get("key").filter(|_| source.has_change_feed && source.key != entity.key) {
            let message = format!("the feed of deletes names these records by `{}`", entity.key.concat());
            self.error(node, message, "remove `key`");
        }
        if source.fields.is_empty() {
            source.fields = entity.fields.iter().map(|field| field.to_string()).collect();
        }
        if source.fields.is_empty() || source.fields.iter().any(|field| field == "*") {
            let mend = "list them, as in `fields: [Code, Description]`";
            self.error(section.get("fields").unwrap_or(section.node), "Exact Online wants the `fields` named", mend);
        }
        // So that each row can be held against the division that was asked.
        let has_division = (entity.changed.is_some() || entity.is_line) && !exact::lacks_division(&entity.name);
        if has_division && !source.fields.iter().any(|field| field == "Division") {
            source.fields.push("Division".into());
        }
    }

    fn refuse_lambda(&mut self, section: &Section, source: &Source) {
        let has_lambda = source.filter.iter().any(|filter| {
            filter.split('\'').step_by(2).any(|unquoted| unquoted.contains("/any(") || unquoted.contains("/all("))
        });
        if let Some(node) = section.get("filter").filter(|_| has_lambda) {
            let message = "Business Central ignores `any` and `all` in a filter, and gives every row";
            self.error(node, message, "keep such records back with `skip` or `released`");
        }
    }
}

fn set_split_stamp(source: &mut Source, stamp: SplitStamp) {
    let field = |name: &String| format!("row[{name:?}]");
    let (date, time) = (field(&stamp.date), stamp.time.as_ref().map_or_else(|| "null".into(), field));
    let created = stamp.created.as_ref().map_or_else(|| "null".into(), |it| format!("datetime({}, null)", field(it)));
    let moment = format!("${{if {date} == null {{ {created} }} else {{ datetime({date}, {time}) }}}}");
    (source.changed, source.split_stamp) = (Some(RowValue::Expression(moment)), Some(stamp));
}
