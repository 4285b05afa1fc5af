name: shop
nats:
  user: weir
  password: *hunter22
groups: {}
