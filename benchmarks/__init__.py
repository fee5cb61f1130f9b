"""Times Headwater and its peers in one run. docs/benchmarks.md describes the method."""
