# Sends SAP Business One's items, prices and stock to Magento as they change, and brings the shop's orders back.
# Set the first day of the route `orders`. Run `erpsync webhooks subscribe` and `erpsync run --all`, then resume the routes.
version: 1
public_url: https://sync.example.com

connections:
  sap:
    type: sap-b1
    url: https://sap.example.com:50000/b1s/v2
    partitions: [ACME]
    username: erpsync
    password: ${secrets.SAP_PASSWORD}
    timezone: Europe/Berlin                 # of the server's clock
    webhook: {secret: "${secrets.SAP_HOOK}"}
  shop:
    type: magento
    url: https://shop.example.com
    consumer_key: ${secrets.SHOP_CONSUMER_KEY}
    consumer_secret: ${secrets.SHOP_CONSUMER_SECRET}
    access_token: ${secrets.SHOP_ACCESS_TOKEN}
    token_secret: ${secrets.SHOP_TOKEN_SECRET}

routes:
  items:
    priority: 10
    source:
      connection: sap
      entity: Items
      filter: SalesItem eq 'tYES'
      fields: [ItemName, ForeignName, Frozen, ItemPrices, ItemWarehouseInfoCollection]
    required: [name, price]
    map:
      sku: ${ItemCode}
      name: ${ItemName}
      price: ${find(ItemPrices, "PriceList", 1).Price}
      status: ${Frozen == "tNO"}
    target:
      connection: shop
      entity: products
      on_delete: {set: {status: 2}}
      stores:
        en: {name: "${ForeignName}"}
    dispatch:
      - {when: "${true}", to: stock}
    triggers: &events-and-nights
      - event: [created, changed, deleted]
      # An edit of a price list moves no timestamp and sends no event.
      - {cron: "0 2 * * *", timezone: Europe/Berlin, run: full}

  stock:
    priority: 20
    map:
      sku: ${link("items", key)}
      quantity: ${find(ItemWarehouseInfoCollection, "WarehouseCode", "01").InStock ?? 0}
    target: {connection: shop, entity: stock, on_delete: {set: {quantity: 0, status: 0}}}

  # Nor does a movement of stock, so each of these documents has its items read again.
  goods-receipts:
    source: {connection: sap, entity: InventoryGenEntries, fields: DocumentLines}
    refresh: &their-items
      - {route: items, keys: "${pluck(DocumentLines, 'ItemCode')}"}
    triggers: *events-and-nights
  goods-issues:
    source: {connection: sap, entity: InventoryGenExits, fields: DocumentLines}
    refresh: *their-items
    triggers: *events-and-nights
  deliveries:
    source: {connection: sap, entity: DeliveryNotes, fields: DocumentLines}
    refresh: *their-items
    triggers: *events-and-nights

  orders:
    source:
      connection: shop
      entity: orders
      filter: created_at >= '2026-12-01'    # the day that you go live; earlier orders are not booked
    released: ${!(status in ["pending_payment", "canceled"])}
    map:
      CardCode: WEBSHOP
      NumAtCard: ${store_id}-${increment_id}          # with CardCode, this finds the order again
      DocDate: ${format_date(created_at, "%Y-%m-%d")}
      DocDueDate: ${format_date(created_at, "%Y-%m-%d")}
      Comments: ${customer_firstname} ${customer_lastname}, ${customer_email}
      DocumentLines:
        $each: ${items}
        $as: line
        $where: ${line.parent_item_id == null}
        $map: {ItemCode: "${line.sku}", Quantity: "${line.qty_ordered}", UnitPrice: "${line.price}"}
    target: {connection: sap, entity: Orders, on_delete: keep}
    triggers:
      - every: 5m
      - {cron: "0 3 * * *", timezone: Europe/Berlin, run: full}
