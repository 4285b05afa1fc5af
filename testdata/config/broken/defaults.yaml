name: shop
defaults:
  stream: ORDERS
  concurrency: many
  timeout: 5
  options: {ledger: main}
  retry: {max_atempts: 3}
  on_error: [{when: permanent, action: hold}]
groups:
  a: {handler: drop, timeout: 5s, order_by: subject}
  b: {handler: drop, timeout: 5s, retry: {jitter: 0}}
