"""Write a report's figures as files, in layouts that the readers take back."""
