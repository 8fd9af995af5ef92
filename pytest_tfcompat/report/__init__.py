"""Shows the results of checks to people. Nothing here decides a verdict, or imports TensorFlow.

- While a check runs, `activity` records what it is doing, and `status_line` shows that.
- `sentences` words each kind of finding.
- After a run, `by_format` makes the summary for the terminal, and `runs` writes the JSON file.
- `matrix` merges such files into a table of tests by runtime, with `cells` to file each result.
  `terminal`, `markdown` and `html` render that.

A new kind of finding needs its sentence in `sentences.py`. A new format for the matrix is a module
with a function `render(matrix)`, which `cli/report.py` then offers.
"""
