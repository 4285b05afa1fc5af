name: shop
groups:
  orders:
    stream: ORDERS
    handler: drop
    concurrency: 4
   timeout: 5s
    ack_wait: 5s
