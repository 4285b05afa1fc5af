# name: shop
---
