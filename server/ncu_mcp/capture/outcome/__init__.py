"""What a run left, and why it failed."""
