//! Sources on a system that knows its standard entities, so that a route need only name one.

use erpsync_core::config::{RowValue, Source, SplitTimestamp};

use crate::system::{Changed, Entity, Node, Reader, SourceSettings, System};

impl Reader<'_> {
    /// Fills in what the file leaves out from the entity, which it gives for the system's own checks.
    pub fn entity_source(
        &mut self,
        system: &(impl System + ?Sized),
        settings: &SourceSettings,
        source: &mut Source,
    ) -> Option<Entity> {
        let SourceSettings { row, read, rows, .. } = settings;
        self.forbid(&[&read.list, &read.get, rows], "a source of this system", "remove it: `entity` is enough");
        source.page_size = self.read_with(&read.paging, Self::odata_page_size);
        let node = self.require(&read.entity, "Items")?;
        let entity = self.entity(system, node, source.entity.as_ref()?)?;
        if !row.key.is_set() {
            source.key = entity.key.iter().map(|field| field.to_string()).collect();
        }
        if source.key.is_empty() {
            self.require(&row.key, "Code");
        }
        let field = |name: &str| Some(RowValue::Field(name.into()));
        match (row.changed.node(), entity.changed) {
            (_, Some(Changed::RowVersion(name))) => {
                source.changed = field(name);
                source.has_change_feed = true;
            }
            (None, None) => {}
            (None, Some(Changed::Field(name))) => source.changed = field(name),
            (None, Some(Changed::Split { date, time, created })) => {
                let [time, created] = [time, created].map(|name| name.map(str::to_owned));
                set_split_timestamp(source, SplitTimestamp { date: date.into(), time, created });
            }
            (Some(node), _) if node.is_word("none") => {}
            (Some(node), _) => system.changed(self, node, source),
        }
        let is_read = |field: &&str| source.fields.is_empty() || source.fields.iter().any(|own| own == field);
        source.label = source.label.take().or(entity.label.filter(is_read).and_then(field));
        source.topics = entity.topics.iter().map(|topic| topic.to_string()).collect();
        let has_other_key = !entity.key.is_empty() && source.key != entity.key;
        source.widens_events = system.capabilities().subscriptions.is_some()
            && (source.has_change_feed || entity.is_line || has_other_key);
        source.entity = Some(entity.name.clone());
        Some(entity)
    }

    pub(super) fn entity(&mut self, system: &(impl System + ?Sized), node: &Node, written: &str) -> Option<Entity> {
        let name = written.trim().trim_matches('/');
        system.standard_entity(name).or_else(|| system.other_entity(self, node, name))
    }

    /// Reads a `changed` that must be a plain field.
    pub fn changed_field(&mut self, node: &Node, source: &mut Source) {
        source.changed = self.row_value(node);
        self.refuse_computed_timestamp(node, source);
    }

    pub(crate) fn refuse_computed_timestamp(&mut self, node: &Node, source: &Source) {
        if let Some(RowValue::Expression(_)) = &source.changed {
            let message = "this source's `changed` must be a plain field, because the server filters by it";
            self.error(node, message, "write the field's name, as in `changed: ModifiedAt`");
        }
    }
}

/// Makes `changed` the expression that joins a date field and a time field.
pub fn set_split_timestamp(source: &mut Source, fields: SplitTimestamp) {
    let field = |name: &String| format!("row[{name:?}]");
    let date = field(&fields.date);
    let time = fields.time.as_ref().map_or_else(|| "null".into(), field);
    let created = fields.created.as_ref().map_or_else(|| "null".into(), |it| format!("datetime({}, null)", field(it)));
    let moment = format!("${{if {date} == null {{ {created} }} else {{ datetime({date}, {time}) }}}}");
    source.changed = Some(RowValue::Expression(moment));
    source.split_stamp = Some(fields);
}
