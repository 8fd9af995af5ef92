"""Green means that the check was made, and saw no difference."""
