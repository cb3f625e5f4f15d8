version: 1
connections:
  erp: {type: odata, url: ERP_URL/nl/odata/v4, webhook: {scheme: token, secret: "${secrets.HOOK}"}}
  shop: {type: rest, url: SHOP_URL/api}
routes:
  items:
    source: {connection: erp, entity: Items, key: Code, changed: At}
    target: {connection: shop, upsert: "PUT /products/${id}"}
    # With no schedule, nothing but an event can bring a change.
    triggers: [{event: [created, changed, deleted]}]
