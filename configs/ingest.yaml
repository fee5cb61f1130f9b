# From the repository's root: headwater ingest --config configs/ingest.yaml
input: configs/sample
pattern: span-{SPAN}/*.csv # the highest span, unless `span` picks one
output: build/rides
split:
  train: 4
  eval: 1
split_by: [rider] # all of a rider's rows land in one split
seed: 7
