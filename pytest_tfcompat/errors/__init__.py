"""What a check does with an exception, before that becomes a result.

- `blame` decides whether the exception is the model's fault or the plugin's.
- `messages` turns it into text that fits a failure message.
- `secrets` keeps the model's private strings out of that text.

Code that calls a user's function, or raises something about the model, marks that with `blame`:
see "Whose fault it is" in CONTRIBUTING.md. To drop more noise from an error's text, extend the
patterns at the top of `messages.py`.
"""
