"""Times Headrace beside other loaders, for `headrace bench` and the benchmarks."""
