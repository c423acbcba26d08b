"""The parts of a kernel's code, and what each is there for."""
