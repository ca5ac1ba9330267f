"""A client for `kvitto serve`: sandboxes that end in a signed receipt."""

from ._client import Kvitto
from ._errors import (
    AuthError,
    KvittoError,
    LimitError,
    NotFoundError,
    PolicyError,
    SandboxEndedError,
    TransportError,
    UsageError,
)
from ._process import Command, Output, Process
from ._record import Record
from ._results import Check, Completed, Decision, ExecResult, Ran, Snapshot
from ._sandbox import Sandbox

__all__ = [
    "AuthError",
    "Check",
    "Command",
    "Completed",
    "Decision",
    "ExecResult",
    "Kvitto",
    "KvittoError",
    "LimitError",
    "NotFoundError",
    "Output",
    "PolicyError",
    "Process",
    "Ran",
    "Record",
    "Sandbox",
    "SandboxEndedError",
    "Snapshot",
    "TransportError",
    "UsageError",
]
