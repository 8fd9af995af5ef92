"""Models that are made on TensorFlow, and fail when Keras runs on JAX or PyTorch."""
