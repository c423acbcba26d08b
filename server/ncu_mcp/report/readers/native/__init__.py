"""Binary reports, read by NVIDIA's `ncu-report` in a worker process."""
