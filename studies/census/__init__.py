"""Runs each built-in layer, activation and loss on Keras 2 and on Keras 3, and compares them."""
