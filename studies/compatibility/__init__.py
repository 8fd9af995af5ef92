"""Each case on each version, and each format saved on one version and loaded on another."""
