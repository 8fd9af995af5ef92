"""`--tf-discover`: watches a project's own tests, and checks the classes that they use.

The tests already make each class with valid arguments and call it with valid inputs. So discovery
needs no configuration, and only has to notice those uses and repeat them in a check:

1. `patches.py` wraps the libraries' base classes, and tells `watch.py` of each use.
2. `watch.py` notes a use as a *sighting*: one instance, with its constructor arguments, its call
   and the test's `circumstances.py`. `sightings.py` picks those that are worth a check.
3. When the test ends, `examine.py` checks each of them, and their `variations.py`. The outcome is a
   *trial*, in `findings.py`, which travels on the test's report.
4. When the run ends, `verdicts.py` judges each class by its trials. `known_failures.py` and
   `shared_faults.py` amend that, and `coverage.py` lists what no check has covered.

To watch another base class, add its name in `kinds.py`. To rule out an instance that its test has
tampered with, add a reason in `leftovers.py`. To try another way of calling, add it in `plans.py`.
To vary another type of argument, add it in `other_values.py`.

The project must be the first to import TensorFlow, after it has chosen a backend and set its
environment. Only `calls.py`, `examine.py` and the modules that they import need TensorFlow, and
those are imported late, inside functions.
"""
