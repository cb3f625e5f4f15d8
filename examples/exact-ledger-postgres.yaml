# The ledger of exact-ledger.yaml, with a PostgreSQL table for each route. Set it up in the same way.
version: 1
public_url: https://sync.example.com

connections:
  exact:
    type: exact-online
    url: https://start.exactonline.nl
    client_id: ${secrets.EXACT_CLIENT_ID}
    client_secret: ${secrets.EXACT_CLIENT_SECRET}
    partitions: all
    limits: {concurrency: 16}
    webhook: {secret: "${secrets.EXACT_WEBHOOK_SECRET}", grace: 2h}
  reports:
    type: postgres
    url: ${secrets.REPORTS_URL}             # postgres://user:password@host/database?sslmode=require

routes:
  ledger-lines:
    source: {connection: exact, entity: sync/Financial/TransactionLines, approach: trickle}
    target:
      connection: reports
      table: exact.ledger_lines
      partition_column: division
      # Exact writes a date as a time at midnight, and a GUID as text.
      columns: {Date: date, ID: uuid, EntryID: uuid, GLAccount: uuid}
    triggers: &schedules
      - every: 15m
      - {cron: "0 5 * * *", timezone: Europe/Amsterdam, approach: incremental, spread: 1h}
      - {cron: "0 6 * * 0", timezone: Europe/Amsterdam, run: full, spread: 12h}

  ledger-accounts:
    source: {connection: exact, entity: sync/Financial/GLAccounts, approach: trickle}
    target: {connection: reports, table: exact.ledger_accounts, partition_column: division, columns: {ID: uuid}}
    triggers: *schedules

  accounts:
    source: {connection: exact, entity: sync/CRM/Accounts, approach: trickle}
    target: {connection: reports, table: exact.accounts, partition_column: division, columns: {ID: uuid}}
    triggers: *schedules
