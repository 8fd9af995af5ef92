"""Real failures that resemble a rule's own, have another cause, and must leave the rule silent."""
