name: warehouse

nats:
  embedded: {listen: "127.0.0.1:4222"} # for your own server, replace this with: url: nats://...
admin:
  listen: 127.0.0.1:8080
streams:
  STOCK: {subjects: [stock.*]} # stock.SKU

groups:
  stock-writer:
    stream: STOCK
    handler: stock
    options:
      url: ${DATABASE_URL}
    order_by: subject:2 # a SKU's changes apply in stream order
    batch: {size: 500, wait: 50ms}
    concurrency: 4 # transactions at once; no two share a row
    ack_wait: 5s # how soon another replica can take over from a dead one
    circuit_breaker: {pause_duration: 5s}
