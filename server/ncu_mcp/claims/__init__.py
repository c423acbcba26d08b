"""Check the figures that a text cites. No I/O."""
