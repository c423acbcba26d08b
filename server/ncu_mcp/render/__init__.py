"""Turn results into text and pictures. No I/O."""
