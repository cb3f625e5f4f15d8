# Drains a shop's order queue, and sends each order where it belongs.
# Resume all four routes. Only `orders` needs a trigger.
version: 1

connections:
  shop:
    type: rest
    url: https://shop.example.com/api
    auth: {type: bearer, token: "${secrets.SHOP_TOKEN}"}
  erp:
    type: odata
    url: https://erp.example.com/${partition}/odata
    partitions: [nl, be]
    auth: {type: bearer, token: "${secrets.ERP_TOKEN}"}

routes:
  orders:
    source:
      connection: shop
      key: number
      label: customer
      next: GET /queue/next
      ack: DELETE /queue/${row.receipt}
      ignore: receipt                # an order that comes twice has another receipt
    dispatch:
      - {when: "${country == 'NL'}", to: dutch-orders}
      - {when: "${country == 'BE'}", to: belgian-orders}
      - {otherwise: true, to: other-orders}
    triggers:
      - {every: 5m, run: drain, max_items: 1000}

  dutch-orders:                      # no source: it has the key of `orders`
    map: &order
      Reference: ${number}
      Customer: ${customer}
      Lines:
        $each: ${lines}
        $map: {ItemCode: "${item.sku}", Quantity: "${item.quantity}"}
    target: &sales
      connection: erp
      partition: nl
      entity: SalesOrders
      match: Reference
      update: never
      on_delete: keep

  belgian-orders:
    map: *order
    target: {<<: *sales, partition: be}

  other-orders: {}                   # no target: see them with `erpsync rows other-orders`
