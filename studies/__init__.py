"""Measurements of the plugin and of TensorFlow. Each study writes its own page of the manual."""
