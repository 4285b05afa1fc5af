name: shop
groups:
  orders:
    stream: ORDERS
    subjects: [orders.placed]
    handler: invoice
    options:
      ledger: "Zürich/🧾"
      timeout: 90s
    concurrency: 1000
    adopt: true
    circuit_breaker: {failure_threshold: 3}
  refunds:
    stream: ORDERS
    handler: drop
    concurrency: 1000
    circuit_breaker: {failure_threshold: 3}
