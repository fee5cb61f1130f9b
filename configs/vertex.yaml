# Put your own bucket, project and image below. From the repository's root:
#   headwater pipeline compile configs/vertex.yaml --output build/rides.yaml
#   headwater pipeline submit build/rides.yaml --project my-project --region us-central1
name: rides
root: gs://my-bucket/rides
image: my-registry/headwater:latest
project: my-project
region: us-central1
resources: # of the ingest step
  cpu: 4
  memory_gb: 16
compute:
  scale_tier: STANDARD_1
  dataflow: true
ingest:
  input: gs://my-bucket/data
  format: csv
  pattern: span-{SPAN}/*.csv
