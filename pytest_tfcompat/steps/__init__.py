"""One file for each step of a check, in this order.

In the caller: request, placement, surroundings, memory, unsaved_state, prepare, expect (with
observe, traits and resume), save, scouting, variant_calls, noise, dispatch.
In the fresh process: worker, then load, terms, judge, serving and outside_files; or scout; or
read_file, for a file that user_files has copied in.
For two models: reference records one, and match holds the other to it, both with gradients;
successor does so for two SavedModels.
After a failure: evidence, on both sides; experiments, which start put_back in a fresh process;
recipe, from which `repro` has a script written.
Last, in the caller: wording.
"""
