"""A whole run: its steps, what bounds them, and the kernels that matter. No I/O."""
