# The test adds the source, the addresses, the Secrets and the function's file.
timeZone: Asia/Shanghai
schemaChanges: Pause
sweep: {maxUnapprovedRows: 3}
tables:
  - from: golden.t_mapped
    function: {}
  - from: golden.t_masked
    columns: {exclude: [address], mask: {phone: Hash, name: Redact}, rename: {remark: note}}
  - from: golden.t_computed
    filter: row.n > 0
    columns:
      include: ["n", price]
      computed: [{name: total, type: "decimal(14,2)", expression: "row.price * double(row.n)"}]
  - from: golden.t_looked_up
    lookups: [{from: golden.customers, match: {customer_id: id}, columns: {name: customer}}]
  - {from: golden.shard_*, to: golden_shards}
  - from: golden.t_types
  - from: golden.t_plain
  - from: golden.t_pair
  - from: golden.t_routed
  - from: golden.t_large
  - from: golden.t_emptied
  - from: golden.t_swept
  - from: golden.t_paused
  - from: golden.t_rebuilt
sinks:
  - name: doris
    doris: {database: pipeline000}
    tables:
      - {from: golden.t_routed, table: {partitionBy: {column: day, every: Month}}}
      - &others {from: golden.*, exclude: [golden.t_large]}
    # With a row to a request, timing does not change what is sent.
    loader: &one-by-one {batch: {maxRows: 1, maxWait: 1ms}}
  - name: elasticsearch
    tables:
      - {from: golden.t_routed, to: "{_target}_{day:%Y%m}", alias: golden_routed}
      - {from: golden.t_rebuilt, index: {revision: 2}}
      - {from: golden.t_pair, routing: "{id}"}
      - {from: golden.t_masked, columns: {mask: {note: Hash}}}
      - *others
    loader: *one-by-one
  - name: redis
    tables:
      - {from: golden.t_pair, key: "pair:{name}:{id:04}"}
      - {from: golden.t_computed, deletes: Mark}
      - from: golden.*
    loader: *one-by-one
  - name: redis-hash
    redis: {value: Hash, key: "hash:{_target}:{_key}"}
    tables: [{from: golden.t_types}, {from: golden.t_plain}, {from: golden.t_swept}, {from: golden.t_unfinished}]
    loader: *one-by-one
  - name: clickhouse
    clickhouse: {database: pipeline000}
    tables: [*others]
    loader: *one-by-one
  - name: hbase
    hbase: {namespace: pipeline000}
    tables: [*others]
    loader: *one-by-one
