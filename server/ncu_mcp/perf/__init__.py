"""The time that a launch would take after a change. No I/O."""
