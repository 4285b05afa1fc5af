name: shop
admin: {listen: ":8080"}
streams:
  ORDERS: {subjects: orders.>}
rate_limits:
  unused: {token_bucket: {}}
groups:
  orders:
    stream: ORDERS
    subjects: [orders.>, order.placed]
    circuit_breaker: {}
    routes:
      - {subject: orders.refund.*, handler: drop}
      - {subject: orders.refund.eu, header: {Tier: gold}, handler: drop}
      - {subject: invoices.*, handler: drop}
    on_error:
      - {when: [timeout, panic], action: retry}
      - {when: [panic], action: discard}
