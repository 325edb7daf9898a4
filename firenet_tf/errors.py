"""Exceptions for expected failures. The CLI prints their messages without a traceback; any other exception is a bug."""


class FireNetError(Exception):
    """Base class of the exceptions that FireNet raises on purpose."""


class InputError(FireNetError, ValueError):
    """A file, directory or setting is invalid. The message names it, the cause and the remedy."""


class UnusableImageError(InputError):
    """An image decodes, but the model cannot process it. The message is the cause, such as "the lens is covered"."""


class TrainingError(FireNetError):
    """A run with valid inputs failed, for example because it diverged or lost a worker."""
