"""`tf_train_step`: tries one step of training and one of evaluation, and says what is wrong.

`trial` runs a step, eagerly or traced, records what it did in a `Run`, and undoes it. `step`
decides which steps to try, and hands their runs to the modules that look for faults: `labels`,
`gradients`, `sparse` and `evaluation`. `findings` turns what they yield into the report.

To look for a new fault, write a function that takes a `Run` and yields a `StepFault`, or a
`StepDoubt` if it could be intended, and call it from `step.py`. Its id needs an entry with
`of_training_step = yes` in `explain/diagnosis/catalogue.ini`, and a row in docs/training.md.
"""
