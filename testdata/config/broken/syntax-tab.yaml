name: shop
groups:
	orders: {}
