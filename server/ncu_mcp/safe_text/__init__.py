"""Handle text that isn't ours: hide its secrets, quote it, and match a user's pattern."""
