"""Checks of a training step, and of training that resumes after a reload."""
