"""Other people's models in every format. `make sweep` runs it; docs/sweep.md has the results."""
