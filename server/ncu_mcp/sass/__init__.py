"""A kernel's machine code, without its counters. No I/O."""
