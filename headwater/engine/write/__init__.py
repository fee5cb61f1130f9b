"""From buckets of records to shards."""
