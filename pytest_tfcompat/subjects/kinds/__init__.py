"""The kinds of model that can be checked.

To add one, subclass `subjects/base.py`'s `Subject`, and have `adapt.py` choose it.
"""
