"""`tf_train_step`: tries one step of training and one of evaluation, and says what is wrong.

`trial` runs a step, eagerly or traced, records what it did in a `Run`, and undoes it. `step`
decides which steps to try, and hands their runs to the modules that look for faults: `labels`,
`gradients`, `sparse` and `evaluation`. `findings` turns what they yield into the report.

On JAX and PyTorch only the trial differs: `on_jax` and `on_torch` fill the same `Run`, and share
`other_backends`. `flow` lists a step's ops in one form for all three.

To look for a new fault, write a function that takes a `Run` and yields a `StepFault`, or a
`StepDoubt` if it could be intended, and call it from `step.py`. Its id needs a `Cause` in
`causes.py`, and a row in docs/verdicts.md.
"""
