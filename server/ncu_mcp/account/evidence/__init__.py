"""Build the account's entries from each grade of evidence."""
