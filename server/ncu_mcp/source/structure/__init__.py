"""The code around a line: its function, its loops, and what it reads or writes."""
