# Keeps a shop's products in step without a person. Start it with `erpsync resume products`.
version: 1

connections:
  erp:
    type: odata
    url: https://erp.example.com/${partition}/odata
    partitions: [nl, be]
    auth: {type: bearer, token: "${secrets.ERP_TOKEN}"}
    webhook: {scheme: standard, secret: "${secrets.ERP_HOOK}"}   # the ERP posts to /hooks/erp
  shop:
    type: rest
    url: https://shop.example.com/api
    auth: {type: bearer, token: "${secrets.SHOP_TOKEN}"}

routes:
  products:
    source: {connection: erp, entity: Items, key: Code, changed: ModifiedAt, expand: Prices}
    map:
      sku: ${partition}-${Code}
      name: ${Name}
      prices: ${pluck(Prices, "Amount")}
    target:
      connection: shop
      id: ${payload.sku}
      upsert: PUT /products/${id}
      delete: DELETE /products/${id}
    triggers:
      - event: [created, changed, deleted]
      - event: [created, changed, deleted]         # a price is part of its item
        entity: Prices
        keys: ${event.data.ItemCode}
      - every: 30m                                 # for changes that sent no event
      - {cron: "0 2 * * *", timezone: Europe/Amsterdam, run: full, spread: 20m}   # also finds deletes
