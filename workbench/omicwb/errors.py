"""The failures that a user can mend. Each holds one message: place, cause and remedy."""


class OmicwbError(Exception):
    """The base of every expected failure."""


class UsageError(OmicwbError, ValueError):
    """An option has a value that cannot work."""


class InputError(OmicwbError):
    """An input is missing, damaged or not what it should be."""


class StorageError(OmicwbError):
    """A table, an output or scratch space cannot be read or written."""


class ConflictError(StorageError):
    """An output exists, or another run committed it first."""
