name: shop # pasted

groups:
  a: {stream: A, handler: drop}
