"""The evidence that `inspect_kernel` shows: measurements only, and no estimates."""
