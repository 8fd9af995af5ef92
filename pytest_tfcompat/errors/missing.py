"""Recognises the errors of a call that no choice of inputs could avoid."""

from __future__ import annotations

import re

import tensorflow as tf

from . import blame, messages

_TYPES = (ImportError, NameError, tf.errors.FailedPreconditionError, tf.errors.NotFoundError)
#: For the errors whose type does not show it.
_TEXTS = re.compile(
    r"No OpKernel was registered|unresolved custom op|pyfunc_\d|must feed a value for placeholder"
)


def is_shown_by(error: BaseException) -> bool:
    """Whether the error says that a variable, a table, a kernel or a name is missing."""
    if any(isinstance(link, _TYPES) for link in blame.chain(error)):
        return True
    return is_said_by(messages.all_texts(error))


def is_said_by(text: str) -> bool:
    return bool(_TEXTS.search(text))
