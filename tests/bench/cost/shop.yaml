version: 1
connections:
  erp:
    type: odata
    url: https://erp.example.com/odata
    auth: {type: bearer, token: "${secrets.ERP_TOKEN}"}
    webhook: {scheme: standard, secret: "${secrets.ERP_HOOK}"}
  shop:
    type: rest
    url: https://shop.example.com/api
    auth: {type: bearer, token: "${secrets.SHOP_TOKEN}"}
routes:
  items:
    source: {connection: erp, entity: Items, key: ID, changed: ModifiedAt}
    keep: {versions: 1, days: 7}
    triggers:
      - event: [created, changed, deleted]
      - {cron: "0 5 * * *", run: full}
    map: {name: "${Description}", price: "${Amount}"}
    target: {connection: shop, upsert: "PUT /products/${id}", delete: "DELETE /products/${id}"}
