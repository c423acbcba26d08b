"""What is installed here, and what the GPUs allow."""
