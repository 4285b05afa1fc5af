name: shop
groups:
  orders: {stream: ORDERS, handler: drop}
---
name: other
