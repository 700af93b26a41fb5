"""A cluster, hosts and cards on one machine, for the tests, the benchmarks and the demo."""
