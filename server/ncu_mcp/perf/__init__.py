"""A launch's time from its work, its floors, and the gain of a change. No I/O."""
