"""Compares each built-in layer, activation and loss across versions of Keras, and its backends."""
