//! The settings of a `magento` connection, and what only its routes take: store views and the bulk API.

use std::time::Duration;

use erpsync_config::system::{
    AuthType, Content, Credential, Entity, Field, Flag, KeySpec, MapOf, Node, Object, PartitionNames, Period, Private,
    Reader, RouteSettings, SECRET, Section, Settings, SourceSettings, System, SystemCapabilities, Tagged,
    TargetSettings, Text, Visible, in_minutes,
};
use erpsync_config::{Scope, Template, choose_from};
use erpsync_core::config::{Auth, Connection, Source, Target, Writes};
use serde_json::{Map, Value};

use super::entities;
use super::filter::parse_filter;

/// The payload field that holds each store view's own values.
pub(super) const STORES: &str = "stores";
/// The shop may start its queue's consumer only once a minute.
pub(super) const BULK_DEADLINE: Duration = Duration::from_mins(2);
/// The most that a shop with input limits takes.
const STOCK_BATCH: u32 = 20;
const CODE_HELP: &str = "write the code as the shop has it under Stores > All Stores, as in `en`";

erpsync_config::settings! {
    struct Own {
        /// The shop's root, without /rest.
        url: Field<Text> = required("https://shop.example.com"),
        /// Names for several shops, which `url` tells apart by ${partition}.
        partitions: Field<PartitionNames>,
        timezone: Field<Text> = refused("remove it: Magento's timestamps are in UTC"),
        /// The integration's consumer key.
        consumer_key: Field<Private>,
        /// The integration's consumer secret.
        consumer_secret: Field<Credential>,
        /// The integration's access token.
        access_token: Field<Credential>,
        /// The integration's access token secret.
        token_secret: Field<Credential>,
        /// How requests prove who sends them, in place of the integration's four keys.
        auth: Field<Tagged<AuthType>>,
    }

    struct Views {
        /// For Magento: the code of the store view that is written.
        store: Field<Text> = default("all"),
        /// For Magento: a mapping of fields for each store view's code.
        stores: Field<MapOf<Object>>,
    }

    struct Bulk {
        /// For Magento: use the bulk API.
        r#async: Field<Flag>,
        /// For Magento's bulk API: how long to wait for the results.
        deadline: Field<Period> = default(in_minutes(BULK_DEADLINE)),
    }
}

pub(crate) struct Config;

impl System for Config {
    fn name(&self) -> &'static str {
        "magento"
    }

    fn title(&self) -> &'static str {
        "Magento"
    }

    fn capabilities(&self) -> SystemCapabilities {
        SystemCapabilities { knows_entities: true, timestamps_are_utc: true, ..SystemCapabilities::default() }
    }

    fn connection_keys(&self) -> Vec<KeySpec> {
        Own::keys()
    }

    fn connection(&self, reader: &mut Reader, section: &Section, common: Connection) -> Option<Connection> {
        let own = Own::bind(section);
        let connection =
            reader.http_connection(&own.partitions, common, &|reader, names| login(reader, &own, names))?;
        let is_root = |path: &str| !path.ends_with("/rest") && !path.ends_with("/V1");
        reader.check_root(&own.url, &connection, is_root, "be the shop's root");
        Some(connection)
    }

    fn standard_entity(&self, name: &str) -> Option<Entity> {
        entities::entity(name)
    }

    fn other_entity(&self, reader: &mut Reader, node: &Node, name: &str) -> Option<Entity> {
        let help = choose_from(name, entities::ENTITIES);
        reader.refuse(node, format!("a magento connection has no entity `{name}`"), help)
    }

    fn source(&self, reader: &mut Reader, settings: &SourceSettings, source: &mut Source) {
        if reader.entity_source(self, settings, source).is_none() {
            return;
        }
        let read = &settings.read;
        reader.forbid(&[&read.expand], "a magento source", "remove it");
        // Magento answers any other character with an empty document.
        let is_plain = |field: &String| field.chars().all(|it| it.is_ascii_alphanumeric() || "_[],".contains(it));
        if let Some(node) = read.fields.node().filter(|_| !source.fields.iter().all(is_plain)) {
            let help = "write a part as in `\"items[sku,price]\"`";
            reader.error(node, "Magento takes only names and brackets here", help);
        }
        let sample = |text: &String| Template::parse(text)?.text(&Scope::new().with("partition", &"1".into()));
        if let (Some(node), Some(Ok(filter))) = (read.filter.node(), source.filter.as_ref().map(sample))
            && let Err(cause) = parse_filter(&filter)
        {
            let help = "write it as in `status in (pending, processing) and (store_id = 1 or store_id = 2)`";
            reader.error(node, cause, help);
        }
    }

    fn target_keys(&self) -> Vec<KeySpec> {
        Views::keys()
    }

    fn batch_keys(&self) -> Vec<KeySpec> {
        Bulk::keys()
    }

    /// The views' fields become a part of the payload, so that a change in one is a change of the record.
    fn extend_map(&self, reader: &mut Reader, route: &RouteSettings, map: Option<Value>) -> Option<Value> {
        let views = route.target.node().map(Views::of);
        let Some(node) = views.as_ref().and_then(|views| views.stores.node()) else { return map };
        let views = view_mappings(reader, node);
        match map {
            Some(Value::Object(mut fields)) if !fields.contains_key(STORES) && !fields.contains_key("$each") => {
                fields.insert(STORES.into(), views.into());
                Some(fields.into())
            }
            None if route.map.may_be_set() => None,
            _ => {
                reader.refuse(node, "`stores` needs a `map` of fields, with no `stores` of its own", "add or fix `map`")
            }
        }
    }

    fn read_only(&self, entity: &Entity) -> Option<(&'static str, &'static str)> {
        (entity.name == "orders").then_some(("`orders` can only be read", "use it as a route's source"))
    }

    fn entity_target(&self, reader: &mut Reader, settings: &TargetSettings, map: Option<&Value>, target: &mut Target) {
        let Writes::Entity { entity, .. } = &target.writes else { return };
        let Views { store, stores, .. } = Views::bind(&settings.section);
        let owner = format!("a target of `{entity}`");
        match entity.as_str() {
            "attribute_sets" => reader.forbid(&[&store, &stores, &settings.batch], &owner, "remove it"),
            "stock" => reader.forbid(&[&store, &stores], &owner, "remove it: stock is kept by `source_code`"),
            "customers" => reader.forbid(&[&stores], &owner, "remove it: a customer is the same in all views"),
            _ => {}
        }
        let is_stock = entity == "stock";
        if is_stock || entity == "products" {
            check_sku(reader, settings, map, is_stock);
        }
        let has_steps =
            stores.is_set() || (entity == "attribute_sets" && map.is_some_and(|map| map.get("attributes").is_some()));
        if has_steps && settings.update.is_word("never") {
            let cause = "such a record takes several requests, and only an update finishes one that was broken off";
            let help = "remove `update`, and list what must not change in `create_only`";
            reader.error(settings.update.node_or_section(), cause, help);
        }
        let is_batched_anyway = is_stock || entity == "attribute_sets";
        target.bulk_deadline = settings.batch.node().and_then(|batch| bulk_deadline(reader, batch, is_batched_anyway));
        target.batch = target.batch.or(is_stock.then_some(STOCK_BATCH));
        target.store = reader.read_with(&store, store_code).filter(|code| code != "all");
    }
}

fn login(reader: &mut Reader, own: &Own, partitions: &[String]) -> Option<Auth> {
    let Own { consumer_key, consumer_secret, access_token, token_secret, .. } = own;
    if let Some(auth) = own.auth.node() {
        let help = "use either `auth`, or the four keys";
        reader.forbid(&[consumer_key, consumer_secret, access_token, token_secret], "a connection with `auth`", help);
        return reader.auth(auth, partitions);
    }
    reader.require(consumer_key, "KEY");
    let [consumer_secret, access_token, token_secret] = [consumer_secret, access_token, token_secret].map(|secret| {
        reader.require(secret, SECRET);
        reader.read_or_empty(secret)
    });
    Some(Auth::Oauth1 { consumer_key: reader.read_or_empty(consumer_key), consumer_secret, access_token, token_secret })
}

fn view_mappings(reader: &mut Reader, node: &Node) -> Map<String, Value> {
    let mut views = Map::new();
    for entry in reader.entries(node).unwrap_or_default() {
        let has_fields = matches!(entry.value.content, Content::Map(_)) && entry.value.get("$each").is_none();
        if &*entry.key == "all" {
            reader.error(entry.key_at, "`all` is no store view", "move these fields to `map`");
        } else if !is_store_code(&entry.key) {
            reader.error(entry.key_at, "this is no store view's code", CODE_HELP);
        } else if !has_fields {
            reader.error(&entry.value, "a store view needs fields", "write it as in `{name: \"${ForeignName}\"}`");
        } else if let Some(fields) = reader.mapping(&entry.value, &Visible::Related) {
            views.insert(entry.key.to_string(), fields);
        }
    }
    views
}

fn check_sku(reader: &mut Reader, settings: &TargetSettings, map: Option<&Value>, is_stock: bool) {
    if map.and_then(Value::as_object).is_some_and(|fields| !fields.contains_key("sku")) {
        reader.error(&settings.section.node, "the shop knows these records by SKU", "add `sku` to `map`");
    }
    let is_usual = |field: &Node| field.scalar() == Some("sku") || (is_stock && field.scalar() == Some("source_code"));
    if let Some(node) = settings.r#match.node().filter(|node| !node.items().iter().all(is_usual)) {
        reader.error(node, "the shop finds these records only by SKU", "remove `match`");
    }
    if is_stock && settings.update.is_word("never") {
        reader.error(settings.update.node_or_section(), "stock is always updated", "remove `update`");
    }
}

/// `None` unless the batch goes to the bulk API.
fn bulk_deadline(reader: &mut Reader, batch: &Node, is_batched_anyway: bool) -> Option<Duration> {
    let Bulk { r#async, deadline, .. } = Bulk::of(batch);
    if r#async.is_set() && reader.read(&r#async)? {
        let Some(node) = deadline.node() else { return Some(BULK_DEADLINE) };
        let stated = reader.read(&deadline)?;
        return if stated.is_zero() { reader.refuse(node, "the deadline is zero", "write `2m`") } else { Some(stated) };
    }
    if let Some(node) = deadline.node() {
        reader.error(node, "`deadline` is for the bulk API", "add `async: true`, or remove it");
    } else if !is_batched_anyway {
        reader.error(batch, "Magento takes several of these at once only through its bulk API", "add `async: true`");
    }
    None
}

fn store_code(reader: &mut Reader, node: &Node) -> Option<String> {
    let code = reader.literal(node)?;
    if is_store_code(&code) { Some(code) } else { reader.refuse(node, "this is no store view's code", CODE_HELP) }
}

fn is_store_code(code: &str) -> bool {
    code.starts_with(|first: char| first.is_ascii_alphabetic())
        && code.chars().all(|character| character.is_ascii_alphanumeric() || matches!(character, '_' | '-'))
}
