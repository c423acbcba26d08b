"""What changed between two reports. No I/O."""
