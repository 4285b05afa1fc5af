name: shop
nats:
  url: ${WEIR_TEST_UNSET}
  token: ${file:missing.txt}
admin:
  tokens:
    - {name: a, role: viewer, token: "pa${hunter22"}
    - {name: b, role: viewer, token: "pa${hunter22!}"}
    - {name: c, role: viewer, token: "${file:.}"}
    - name: d
      role: viewer
      token: !hunter22
groups:
  orders:
    stream: ORDERS
    handler: ${WEIR_TEST_UNSET:-hunter22}
    concurrency: ${WEIR_TEST_UNSET:-hunter22}
    timeout: nats://weir:hunter22@nats
