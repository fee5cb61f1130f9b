# From the repository's root: headwater pipeline run configs/pipeline.yaml
name: rides
root: build/rides-pipeline # artifacts, metadata.sqlite and pipeline.log
runner: beam # or local
cache: true
ingest: # the options of `headwater ingest`, without output
  input: configs/sample
  format: csv
  pattern: span-{SPAN}/*.csv
  split:
    train: 2
    eval: 1
