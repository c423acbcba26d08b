"""The operations, as plain typed functions."""
