"""Which samples each rank takes in each iteration, and where a loader has got to."""
