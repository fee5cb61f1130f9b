# Needs a Trino server with its tpch catalog; put its address below. From the repository's root:
#   headwater pipeline run configs/query.yaml
#   headwater pipeline run configs/query.yaml --backfill 1995-03-01..1995-03-07
name: orders
root: build/orders-pipeline
ingest:
  input: trino://analyst@localhost:8080/tpch/tiny # or presto://..., or bigquery://PROJECT
  # password_env: TRINO_PASSWORD # the variable's name, never the password
  query: |
    SELECT custkey, totalprice, orderpriority
    FROM orders
    WHERE date_format(orderdate, '%Y%m%d') = @span_yyyymmdd_utc
  span: 1995-03-01
