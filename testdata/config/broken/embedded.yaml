name: shop
nats:
  url: nats://127.0.0.1:4222
  token: hunter22
  embedded: {listen: ":4222"}
groups:
  orders: {stream: ORDERS, handler: drop}
