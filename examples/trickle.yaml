# Replicates every company of an accounting firm, and reads only those that webhooks name.
# After the first run, `erpsync webhooks assume-live` spares the quiet companies the wait for their first event.
version: 1

connections:
  erp:
    type: odata
    url: https://erp.example.com/${partition}/odata
    partitions:
      all: true                      # a new company joins by itself
      url: https://erp.example.com/companies
      field: Name
      except: [demo]
    auth: {type: bearer, token: "${secrets.ERP_TOKEN}"}
    limits: {concurrency: 16, per_partition: {per_minute: 60}}
    webhook: {scheme: standard, secret: "${secrets.ERP_HOOK}", grace: 30m}   # the ERP posts to /hooks/erp

routes:
  items:
    source: {connection: erp, entity: Items, key: Code, changed: ModifiedAt, approach: trickle}
    triggers: &schedules
      - every: 15m                   # takes in what the events named
      - {cron: "0 1 * * *", timezone: Europe/Amsterdam, run: full, spread: 4h}   # finds what they missed

  movements:
    source: {connection: erp, entity: StockMovements, key: Number, changed: ModifiedAt, expand: Lines, approach: trickle}
    refresh:                         # a movement changes its items' stock, but not their timestamps
      - {route: items, keys: "${pluck(Lines, 'ItemCode')}"}
    triggers: *schedules
