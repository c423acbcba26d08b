"""One Markdown renderer for each result."""
