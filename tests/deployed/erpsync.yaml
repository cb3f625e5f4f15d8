version: 1
connections:
  erp:
    type: odata
    url: ERP_URL/${partition}/odata/v4
    partitions: [nl]
    auth: {type: bearer, token: "${secrets.ERP_TOKEN}"}
    webhook: {scheme: standard, secret: "${secrets.ERP_HOOK}"}
  shop:
    type: rest
    url: SHOP_URL/api
    auth: {type: bearer, token: "${secrets.SHOP_TOKEN}"}
  CONNECTION
routes:
  items:
    source: {connection: erp, entity: Items, key: Code, changed: ModifiedAt}
    map: {sku: "${Code}", name: "${Name}"}
    target: TARGET
    triggers: [TRIGGERS]
