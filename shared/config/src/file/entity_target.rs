//! Targets with `entity`, whose requests the connector knows.

use erpsync_core::config::Writes;
use serde_json::Value;

use super::settings::merged;
use crate::Systems;
use crate::system::{Entity, Field, KeySpec, Reader, Settings, System, TargetSettings, Whole};

crate::settings! {
    pub struct BatchSettings {
        /// The most records in one batch.
        size: Field<Whole<u32, 1, 1000>> = required("20"),
    }
}

pub(super) fn batch_keys(systems: Systems) -> Vec<KeySpec> {
    merged([BatchSettings::keys()].into_iter().chain(systems.all().map(System::batch_keys)))
}

/// The default of `match`. Without a `map`, the row is the payload, and only the first field is sure to be meant.
fn default_matches(entity: &Entity, map: Option<&Value>) -> Vec<String> {
    let Some((first, others)) = entity.matches.split_first() else { return Vec::new() };
    let is_mapped = |field: &&&str| map.is_some_and(|map| map.get(**field).is_some());
    if map.is_some_and(Value::is_object) && !is_mapped(&first) {
        return Vec::new();
    }
    let is_composite_key = entity.matches == entity.key;
    let others = others.iter().filter(|field| is_composite_key || is_mapped(field));
    [first].into_iter().chain(others).map(|field| field.to_string()).collect()
}

impl Reader<'_> {
    pub(super) fn entity_writes(
        &mut self,
        settings: &TargetSettings,
        system: Option<&dyn System>,
        map: Option<&Value>,
    ) -> Option<Writes> {
        let help = "use either `entity`, or requests of your own";
        self.forbid(
            &[&settings.upsert, &settings.find, &settings.create, &settings.rows, &settings.delete, &settings.id],
            "a target with `entity`",
            help,
        );
        if !settings.on_delete.may_be_set() {
            let help = "add `on_delete:` with `delete`, `keep` or, for instance, `{set: {Blocked: true}}`";
            self.error(&settings.section.node, "a target with `entity` needs `on_delete`", help);
        }
        let update = settings.update.node();
        if let Some(node) = update.filter(|node| !node.is_word("never") && !node.is_word("always")) {
            let help = "remove it, and changed records are updated unless they are documents";
            self.error(node, "with `entity`, `update` can only be `never` or `always`", help);
        }
        let matches = self.read_with(&settings.r#match, |this, node| this.top_level_fields(node, map));
        let entity = settings.entity.node()?;
        let name = self.literal(entity)?;
        let standard = match system.filter(|system| system.capabilities().knows_entities) {
            Some(system) => self.entity(system, entity, &name)?,
            None => Entity { name, ..Entity::default() },
        };
        if let Some((message, help)) = system.and_then(|system| system.read_only(&standard)) {
            return self.refuse(entity, message, help);
        }
        let matches = if settings.r#match.is_set() { matches? } else { default_matches(&standard, map) };
        if matches.is_empty() && standard.is_document {
            let usual = standard.matches.first().map(|field| format!("map `{field}`, or ")).unwrap_or_default();
            let help = format!("{usual}name the field that holds the source's id, as in `match: U_ExtRef`");
            return self.refuse(entity, "without `match`, this document could be written twice", help);
        }
        if matches.is_empty() {
            let message = "there is no `match`, so neither an existing record nor a lost create can be looked up";
            self.warn(entity, message, "name the payload fields that identify a record, as in `match: Code`");
        }
        let updates = update.map_or(!standard.is_document, |node| !node.is_word("never"));
        let sets = [&settings.on_delete, &settings.on_unreleased].into_iter().find_map(|it| it.node()?.get("set"));
        if let Some(node) = sets.filter(|_| !updates && update.is_none()) {
            let help = "add `update: always`, or write `keep`";
            self.error(node, "a document is written once, so no field can be set", help);
        }
        Some(Writes::Entity { entity: standard.name, matches, updates })
    }

    pub(super) fn batch(&mut self, target: &TargetSettings) -> Option<u32> {
        if !target.entity.may_be_set() {
            let help = "remove it: only an odata target with `entity` can send a `$batch`";
            self.forbid(&[&target.batch], "a target with requests of its own", help);
            return None;
        }
        let node = target.batch.node()?;
        if node.scalar().is_some() {
            return self.refuse(node, "`batch` has keys of its own", "write it as in `batch: {size: 20}`");
        }
        let section = self.section(node, "`batch`", batch_keys(self.systems))?;
        self.read(&BatchSettings::bind(&section).size)
    }
}
