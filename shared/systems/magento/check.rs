//! `check --connect`: tries the credentials, and each permission and store view that a route needs.

use std::sync::Arc;

use erpsync_core::config::{Config, Removal, Route, Target, Writes};
use erpsync_http::{Call, Context, RemoteError, Result};
use reqwest::Method;
use serde_json::{Value, json};

use super::config::STORES;
use super::lists::List;
use super::search::Search;
use super::{ALL, Entity, MagentoSource, Shop};

const ATTRIBUTES: &str = "products/attributes?searchCriteria%5BpageSize%5D=1";
const NO_BULK: &str = "bulk/00000000-0000-0000-0000-000000000000/status";

pub(crate) async fn check(shop: &Arc<Shop>, context: &Context, config: &Config, partition: &str) -> Result<()> {
    let mut has_asked = false;
    for (route_name, route) in &config.routes {
        let named = |error: RemoteError| error.in_route(route_name);
        if let Some(source) = context.source_of(route) {
            MagentoSource::new(shop.clone(), source, partition)?.check().await.map_err(named)?;
            has_asked = true;
        }
        if let Some(target @ Target { writes: Writes::Entity { entity, .. }, .. }) = &route.target
            && target.connection == context.name
        {
            check_target(shop, route, target, Entity::named(entity)?).await.map_err(named)?;
            has_asked = true;
        }
    }
    if has_asked { Ok(()) } else { shop.list(&List::Views, Some(tokio::time::Instant::now())).await.map(drop) }
}

async fn check_target(shop: &Shop, route: &Route, target: &Target, entity: Entity) -> Result<()> {
    let searched: &[Entity] = match entity {
        Entity::Products => &[Entity::Products, Entity::AttributeSets],
        Entity::Stock => &[Entity::Stock, Entity::Products],
        Entity::AttributeSets if target.on_delete == Removal::Delete => &[Entity::AttributeSets, Entity::Products],
        _ => &[entity],
    };
    for entity in searched {
        Search::of(*entity).page(shop, 1, 1).await?;
    }
    if entity == Entity::Products {
        shop.send(Call::get(shop.url(ALL, ATTRIBUTES))).await?;
    }
    if matches!(entity, Entity::Products | Entity::Customers) {
        shop.websites(ALL).await?;
    }
    let views = route.map.as_ref().and_then(|map| map.get(STORES)).and_then(Value::as_object);
    let codes: Vec<_> = views.into_iter().flat_map(|views| views.keys()).chain(&target.store).collect();
    for code in codes {
        shop.view(code).await?;
    }
    if entity == Entity::Stock {
        // Writing takes another permission than reading. An empty list is refused, but only after that is checked.
        let nothing = json!({"sourceItems": []});
        let call = Call::write(Method::POST, shop.url(ALL, "inventory/source-items"), Some(&nothing));
        require_permission(shop, Call { writes: false, ..call }).await?;
    }
    if target.bulk_deadline.is_some() {
        require_permission(shop, Call::get(shop.url(ALL, NO_BULK))).await?;
    }
    Ok(())
}

/// For a request that changes nothing, and fails for other reasons anyway.
async fn require_permission(shop: &Shop, call: Call) -> Result<()> {
    let reply = shop.client.send(call).await?;
    if matches!(reply.status.as_u16(), 401 | 403) { Err(reply.failure()) } else { Ok(()) }
}
