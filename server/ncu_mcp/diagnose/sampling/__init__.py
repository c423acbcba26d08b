"""Counters sampled over a kernel's time."""
