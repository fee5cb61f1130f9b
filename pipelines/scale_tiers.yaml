# Headwater's own presets. The first worker of a job is its master.
BASIC:
  master_type: n1-standard-1
STANDARD_1:
  master_type: n1-standard-4
  parameter_server_type: n1-standard-4
  parameter_server_count: 1
PREMIUM_1:
  master_type: n1-standard-4
  parameter_server_type: n1-standard-4
  parameter_server_count: 4
