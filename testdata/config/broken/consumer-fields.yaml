name: shop
defaults: {max_deliver: 5}
groups:
  orders:
    stream: ORDERS
    handler: drop
    durable_name: orders
    filter_subject: orders.placed
    deliver_policy: new
    ack_policy: all
    backoff: [1s, 5s]
