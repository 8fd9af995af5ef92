"""`--tf-discover`: watches a project's own tests, and checks the classes that they use.

Only `examine` and what it imports need TensorFlow at import. The project imports it first, after
it has chosen a backend and set its environment.
"""
