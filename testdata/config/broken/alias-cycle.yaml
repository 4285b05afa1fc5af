name: shop
groups: &groups
  orders: *groups
