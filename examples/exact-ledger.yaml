# Replicates the ledger of every division that an accounting firm can open in Exact Online.
# Run `erpsync connect exact`, `erpsync webhooks subscribe`, `erpsync run --all` and `erpsync webhooks assume-live`,
# then resume the routes. A division without events costs no call until the morning's read.
version: 1
public_url: https://sync.example.com        # the app's redirect URL is this, with /oauth/callback

connections:
  exact:
    type: exact-online
    url: https://start.exactonline.nl
    client_id: ${secrets.EXACT_CLIENT_ID}
    client_secret: ${secrets.EXACT_CLIENT_SECRET}
    partitions: all
    limits: {concurrency: 16}               # each division's own quotas come from Exact's answers
    webhook: {secret: "${secrets.EXACT_WEBHOOK_SECRET}", grace: 2h}

routes:
  ledger-lines:
    source: {connection: exact, entity: sync/Financial/TransactionLines, approach: trickle}
    triggers: &schedules
      - every: 15m                          # reads the divisions that events have named
      # No topic announces lines from stock, assets or payroll, so each division is asked once a day.
      - {cron: "0 5 * * *", timezone: Europe/Amsterdam, approach: incremental, spread: 1h}
      - {cron: "0 6 * * 0", timezone: Europe/Amsterdam, run: full, spread: 12h}

  ledger-accounts:
    source: {connection: exact, entity: sync/Financial/GLAccounts, approach: trickle}
    triggers: *schedules

  accounts:
    source: {connection: exact, entity: sync/CRM/Accounts, approach: trickle}
    triggers: *schedules
