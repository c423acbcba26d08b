"""From what `ncu` logged to a cause and a remedy."""
