"""Exceptions: whose fault one is, its text for a message, and what that text must not tell."""
