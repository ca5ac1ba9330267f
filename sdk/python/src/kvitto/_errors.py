from collections.abc import Mapping
from typing import Any


class KvittoError(Exception):
    """Every failure of the client. A command that fails is none: see its `exit_code`.

    `code` is stable, for programs. `hint` is the way out, if one is known. `retry` says whether
    the same request may succeed later. `status` is the HTTP status, if the failure came as one.
    """

    def __init__(
        self, code: str, message: str, hint: str | None = None, retry: bool = False, status: int | None = None
    ) -> None:
        super().__init__(code, message, hint, retry, status)
        self.code = code
        self.message = message
        self.hint = hint
        self.retry = retry
        self.status = status

    def __str__(self) -> str:
        return f"{self.message} ({self.hint})" if self.hint else self.message


class UsageError(KvittoError):
    """The request is malformed."""


class AuthError(KvittoError):
    """The key is missing, unknown, revoked or of too narrow a scope."""


class PolicyError(KvittoError):
    """The operator's ceiling or the sandbox's policy forbids it."""


class NotFoundError(KvittoError):
    """There is no such thing, or it is another agent's."""


class SandboxEndedError(KvittoError):
    """The sandbox was destroyed or has expired. Its record is still there."""


class LimitError(KvittoError):
    """A quota, the request rate or a size limit is exceeded."""


class TransportError(KvittoError):
    """The server could not be reached or understood ("connection"), or was silent too long ("timeout")."""


_KINDS: dict[str, type[KvittoError]] = {
    "usage": UsageError,
    "unauthorized": AuthError,
    "forbidden": AuthError,
    "ceiling": PolicyError,
    "file_denied": PolicyError,
    "refused": PolicyError,
    "sandbox_ended": SandboxEndedError,
    "too_large": LimitError,
    "rate_limited": LimitError,
    "quota": LimitError,
}


def from_server(failure: Mapping[str, Any], status: int | None = None) -> KvittoError:
    code = str(failure["code"])
    kind = NotFoundError if code.startswith("no_") else _KINDS.get(code, KvittoError)
    return kind(code, failure["message"], failure.get("hint"), failure.get("retry", False), status)
