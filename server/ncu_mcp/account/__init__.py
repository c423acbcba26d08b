"""The account of a launch's work. No I/O."""
