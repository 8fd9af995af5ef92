"""What each case and a sample of mutants get, on record, so that a refactoring cannot change it.

The cases assert their cause's id, but few assert the stage, or that an experiment proved the cause.
"""
