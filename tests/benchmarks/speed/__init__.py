"""Speed and memory, against the real `ncu` in the same run."""
