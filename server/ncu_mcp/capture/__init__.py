"""Plan and run `ncu`."""
