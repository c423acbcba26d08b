"""From instructions to the line to edit."""
