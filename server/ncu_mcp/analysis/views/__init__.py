"""The evidence that `inspect_kernel` shows. None of it comes from a dry run of the code."""
