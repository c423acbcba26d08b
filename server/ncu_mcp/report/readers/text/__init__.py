"""Text and CSV exports, and terminal logs that hold them."""
