repo:
  namespace: kvikio_rs
  api: v2.0
