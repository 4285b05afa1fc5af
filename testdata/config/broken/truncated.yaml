name: shop
groups:
  orders:
