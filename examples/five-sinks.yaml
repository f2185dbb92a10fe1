# Orders, joined to their customer and with the phone masked, into five kinds of store.
apiVersion: v1
kind: Secret
metadata:
  name: shop-mysql
stringData:
  password: change-me
---
apiVersion: v1
kind: Secret
metadata:
  name: doris
stringData:
  password: change-me
---
apiVersion: syncline.dev/v1alpha1
kind: SyncPipeline
metadata:
  name: orders
spec:
  sources:
    - name: shop
      mysql:
        host: mysql-primary
        user: cdc
        password: {secretKeyRef: {name: shop-mysql, key: password}}
  tables:
    - from: shop.t_order
      to: orders
      lookups:
        - from: shop.t_customer
          match: {user_id: id}
          columns: {name: customer, phone: phone}
      filter: "row.status != 'cancelled'"
      columns:
        exclude: [address]
        mask: {phone: Redact}
  kafka:
    bootstrapServers: ["kafka-1:9092"]
  sinks:
    - name: olap
      doris:
        url: http://doris-fe:8030
        database: olap
        user: loader
        password: {secretKeyRef: {name: doris, key: password}}
    - name: search
      elasticsearch: {url: "http://elasticsearch:9200"}
      # An index for each month, all read through one alias.
      tables:
        - from: "*.t_order"
          to: "{_target}_{create_time:%Y%m}"
          alias: orders
    - name: cache
      redis: {url: "redis://cache:6379", key: "order:{id}"}
    - name: house
      clickhouse: {url: "http://clickhouse:8123", database: shop}
    - name: archive
      hbase: {url: "thrift://hbase-thrift:9090", namespace: shop, saltBuckets: 4}
