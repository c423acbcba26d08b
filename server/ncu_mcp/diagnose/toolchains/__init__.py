"""What made a kernel, and so what its user can edit. This picks advice, never a diagnosis."""
