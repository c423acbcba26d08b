"""Facts about hardware. No I/O."""
