# The pipeline of `make demo`, which lays out the data. After that, from the repository's root:
#   headwater pipeline run configs/flights.yaml --span 7
#   headwater pipeline run configs/flights.yaml --backfill 1..6
name: flights
root: build/demo/pipeline
ingest:
  input: build/demo/flights
  format: csv
  pattern: month-{SPAN:2}/*.csv
validation:
  exempt: [year, month, day, time_hour] # the calendar moves on with every span
training:
  module_file: examples/flights_trainer.py
