name: shop
groups: {}
