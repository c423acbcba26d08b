"""What warps wait for, and which instructions are to blame."""
