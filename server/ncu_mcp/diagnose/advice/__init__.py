"""What a diagnosis tells its reader."""
