"""What a check costs, against the hand-written test. docs/performance.md has the method."""
