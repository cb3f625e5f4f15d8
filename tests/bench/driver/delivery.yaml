version: 1
connections:
  erp: {type: odata, url: ERP_URL/nl/odata/v4}
  shop: {type: rest, url: SHOP_URL/api, limits: {concurrency: CONCURRENCY}}
routes:
  parents:
    priority: 10
    source: {connection: erp, entity: Parents, key: Code}
    target: {connection: shop, id: "parent-${key}", upsert: "PUT /products/${id}"}
  # Each pass over the lane comes to these before it comes to `items`.
  orphans:
    priority: 20
    source: {connection: erp, entity: ORPHANS, key: Code}
    map: {name: "${Name}", parent: '${link("parents", Code)}'}
    target: {connection: shop, id: "orphan-${key}", upsert: "PUT /products/${id}"}
  items:
    priority: 30
    source: {connection: erp, entity: Items, key: Code}
    map: {sku: "${Code}", name: "${Name}"}
    target: {connection: shop, id: "item-${key}", upsert: "PUT /products/${id}"}
  apart:
    lane: apart
    source: {connection: erp, entity: Items, key: Code}
    map: {sku: "${Code}", name: "${Name}"}
    target: {connection: shop, id: "apart-${key}", upsert: "PUT /products/${id}"}
