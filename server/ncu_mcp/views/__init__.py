"""The evidence behind a diagnosis, arranged for reading. No I/O."""
