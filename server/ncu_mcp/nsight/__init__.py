"""Find NVIDIA's profilers, and ask them what they can do."""
