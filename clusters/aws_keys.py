"""Find the keys that sign S3 requests, and keep them fresh.

A driver signs with them and lends them to its workers, so both use the one `Keyring`.
"""

import functools
import os
import threading
import time
from typing import Any, NamedTuple

KEY_VARIABLES = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
EXPIRY_VARIABLE = "AWS_CREDENTIAL_EXPIRATION"
PAYER_VARIABLE = "OMICWB_REQUESTER_PAYS"
REREAD_TIME = 60.0  # seconds, for temporary keys in a file, which another program renews

_SOURCE_VARIABLES = (
    *KEY_VARIABLES,
    EXPIRY_VARIABLE,
    "AWS_PROFILE",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
)
# These are botocore's names for where keys come from.
_METADATA_SERVICE = "iam-role"
_FILES = "shared-credentials-file", "config-file"
_MACHINE = _METADATA_SERVICE, "container-role", "assume-role-with-web-identity"


class Keys(NamedTuple):
    """An access key, with the token that a temporary one has."""

    key: str
    secret: str
    token: str | None

    def __repr__(self) -> str:
        return "Keys(...)"


class ExpiredKeysError(PermissionError):
    """The keys are past their time, and their source has no newer ones."""


class Keyring:
    """The keys that AWS's usual settings lead to.

    Away from Amazon's machines, the metadata service takes seconds not to answer. So only
    `renewed` asks it, once a request has turned out to need keys.
    """

    def __init__(self, profile: str | None) -> None:
        self._profile = profile
        self._lock = threading.RLock()
        self._asked_machine = False
        self._load()

    def _load(self) -> None:
        from botocore.session import Session

        session = Session(profile=self._profile)
        if not self._asked_machine:
            session.get_component("credential_provider").remove(_METADATA_SERVICE)
        self._credentials: Any = session.get_credentials()
        self._source = self._credentials.method if self._credentials else None
        self._loaded_at = time.monotonic()

    def current(self) -> Keys | None:
        """Give the keys, or None if there are none. botocore renews those of a role or a login."""
        with self._lock:
            is_old = time.monotonic() > self._loaded_at + REREAD_TIME
            if is_old and self._source in _FILES and self._credentials.token:
                self._load()
            if not self._credentials:
                return None
            try:
                frozen = self._credentials.get_frozen_credentials()
            except RuntimeError:  # which is all that botocore raises for this
                raise ExpiredKeysError("the AWS keys have expired") from None
            return Keys(frozen.access_key, frozen.secret_key, frozen.token)

    def renewed(self, refused: Keys | None) -> Keys | None:
        """Look again, since a server has refused these keys, or a request without any."""
        with self._lock:
            if self.current() == refused and (refused or not self._asked_machine):
                self._asked_machine = self._asked_machine or not refused
                self._load()
            return self.current()

    def to_lend(self) -> Keys | None:
        """Give the keys that workers may have: those in the environment, or temporary ones.

        A lasting key in a file stays where it is, and each machine keeps to its own role.
        """
        keys = self.current()
        if keys and (self._source == "env" or (keys.token and self._source not in _MACHINE)):
            return keys
        return None


@functools.lru_cache(maxsize=1)
def _keyring(profile: str | None, *settings: object) -> Keyring:
    return Keyring(profile)


def keyring(profile: str | None = None) -> Keyring:
    """Give this process's keyring. A change to the AWS variables makes a new one."""
    return _keyring(profile, os.getpid(), *map(os.environ.get, _SOURCE_VARIABLES))
