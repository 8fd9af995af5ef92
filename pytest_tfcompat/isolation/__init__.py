"""Runs jobs in fresh processes, which share no state with the test that saved the model.

In the caller's process, where nothing in this room imports TensorFlow:

- `runner` takes the jobs of one check, and decides which of them may share a `child` process.
- `interpreter` says which Python a child runs, and `variables` which environment variables it gets.
  For another version of TensorFlow, `environments` builds the entry of `matrix` that has it, with
  packages from where `indexes` says.
- `template` is a process that has imported TensorFlow. On Linux, children are forked from it, which
  saves each of them that import.

In the other process, `boot` starts `remote`, which hands each job to `worker.py`. `scratch` gathers
the temporary files of a job.

To add a version of TensorFlow, add a section to `matrix.ini`. To add a kind of job, change
`bundle/job.py` and `worker.py`: this room only carries jobs and their replies.
"""
