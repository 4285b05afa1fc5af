name: shop
nats:
  url: "http://weir:hunter22@nats:4222, nats://weir:hun/ter22@nats:4222"
  credentials: weir.creds
  nkey: weir.nk
  token: hunter22
  user: weir
  tls: {cert: weir.pem}
  domain: a.b
  inbox_prefix: _INBOX.>
admin:
  listen: 8080
  tls: {cert: admin.pem}
  tokens:
    - {name: oncall, role: admin, token: hunter22}
    - {name: oncall, role: viewer, token: hunter22}
    - {name: ci, role: viewer, token: "${WEIR_TEST_UNSET:-}"}
    - {name: deck, role: viewer, token: hunter22 x}
groups:
  orders: {stream: ORDERS, handler: drop}
