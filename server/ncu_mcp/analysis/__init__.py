"""From counters to conclusions. No I/O."""
