"""Where a capture runs, and what earlier ones left there."""
