name: shop
defaults:
  stream: ORDERS
  handler: invoice
  options: {timeout: 90s}
  concurrency: 1000
  circuit_breaker: {failure_threshold: 3}
groups:
  orders: {subjects: [orders.placed], options: {ledger: "Zürich/🧾"}, adopt: true}
  refunds: {handler: drop}
