"""Finds the cause of a failure. A wrong cause is worse than none, so a cause is tried if it can be.

The one idea is the `Suspect`: a kind of thing that can differ between the two sides, or a way to
save or load otherwise. Each kind is a class in `suspects/`. It finds its instances, puts one back,
and words its cause and fix. The smallest set of suspects that ends the failure is the cure, and its
cause is proved. Where no experiment can run, the same class reads the error or guesses from the two
descriptions, and the same sentence then starts with "possibly".

    experiments.py    in the caller: tries the `SaveSuspect`s in a `lab`, and `locate`s the layer
    search.py         in a fresh process: tries the `LoadSuspect`s, with the tools in `reload/`
    proof.py          what those two have shown
    diagnosis.py      asks the suspects about a `failure`, and picks one `cause`
    remedies.py       the fixes that a check tries before it prints them
    message.py        the text of a failed result

To add a cause, see "Add a cause" in CONTRIBUTING.md.
"""
