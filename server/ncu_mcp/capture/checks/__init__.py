"""Reasons to refuse a call before anything runs."""
