"""The mutation sweep: models broken on purpose, and whether the plugin notices."""
