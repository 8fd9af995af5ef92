"""Files that a team has inherited, and that do not load."""
