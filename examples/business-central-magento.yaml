# Sends a Business Central catalog with its variants, and its customers, to Magento.
# The two lanes are delivered side by side, so a large catalog holds up no customer.
# The shop needs a dropdown attribute `variant` in its default attribute set.
version: 1
public_url: https://sync.example.com        # upkeep subscribes this address, and keeps it subscribed

connections:
  bc:
    type: business-central
    url: https://api.businesscentral.dynamics.com/v2.0/production/api/v2.0
    tenant: example.onmicrosoft.com
    client_id: ${secrets.BC_CLIENT_ID}
    client_secret: ${secrets.BC_CLIENT_SECRET}
    partitions: [11111111-2222-3333-4444-555555555555]
    webhook: {secret: "${secrets.BC_HOOK}"}
  shop:
    type: magento
    url: https://shop.example.com
    consumer_key: ${secrets.SHOP_CONSUMER_KEY}
    consumer_secret: ${secrets.SHOP_CONSUMER_SECRET}
    access_token: ${secrets.SHOP_ACCESS_TOKEN}
    token_secret: ${secrets.SHOP_TOKEN_SECRET}

routes:
  categories:
    lane: catalog
    priority: 10
    source: {connection: bc, entity: itemCategories}
    map:
      name: ${displayName}
    target: {connection: shop, entity: categories, on_delete: {set: {is_active: false}}}
    triggers: &events-and-nights
      - event: [created, changed, deleted]
      - {cron: "0 2 * * *", timezone: Europe/Amsterdam, run: full}

  variants:
    lane: catalog
    priority: 20
    source: {connection: bc, entity: itemVariants}
    required: [price]
    map:
      sku: ${lookup("items", itemId).number}-${code}
      name: ${lookup("items", itemId).displayName} ${description}
      price: ${lookup("items", itemId).unitPrice}
      status: 1
      visibility: 1                         # only through its item
      variant: ${description}
    target: {connection: shop, entity: products, on_delete: delete}
    refresh:                                # a variant does not change its item's timestamp
      - {route: items, keys: "${itemId}"}
    triggers:                               # nor has it any webhook
      - {every: 15m, run: full}

  items:
    lane: catalog
    priority: 30
    source: {connection: bc, entity: items, expand: itemVariants, ignore: inventory}
    map:
      sku: ${number}
      name: ${displayName}
      price: ${unitPrice}
      status: ${!blocked}
      category_ids: ['${if itemCategoryCode == "" { null } else { link("categories", itemCategoryId) }}']
      configurable_attributes: ${if len(itemVariants) > 0 { ["variant"] } else { null }}
      children: ${if len(itemVariants) > 0 { links("variants", pluck(itemVariants, "id")) } else { null }}
    target: {connection: shop, entity: products, on_delete: delete}
    triggers: *events-and-nights

  customers:
    lane: customers
    source: {connection: bc, entity: customers}
    released: ${email != "" && enum_name(blocked) != "All"}
    map:
      email: ${email}
      # Magento refuses `/`, `(`, `)` and `+` in a name, as in "Nordisk A/S (Oslo)".
      firstname: ${replace(replace(replace(replace(displayName, "/", "-"), "+", "-"), "(", ""), ")", "")}
      lastname: ${replace(number, "/", "-")}
    target: {connection: shop, entity: customers, on_delete: keep}
    triggers: *events-and-nights
