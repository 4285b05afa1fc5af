name: shop
storage: {state: {bucket: state}}
streams:
  ORDERS: {subjects: [orders.>]}
  PLACED:
    subjects:
      - placed
      - orders.placed
  ALL: {subjects: [">"]}
  EU: {subjects: ["*.eu"]}
  SYSTEM: {subjects: [$SYS.REQ.>]}
  EVENTS: {subjects: [$JS.EVENT.ADVISORY.>, $SYS.ACCOUNT.>]}
  BUCKETS: {subjects: [$KV.other.>, $KV.state.>]}
  LETTERS: {subjects: [$WEIR.*.x]}
  PEERS: {subjects: [$WEIR_OPS.>]}
  REPLIES: {subjects: [_INBOX.>]}
  weir_shop_dead_letters: {subjects: [$WEIR.shop.>]}
groups:
  orders: {stream: ORDERS, handler: drop}
