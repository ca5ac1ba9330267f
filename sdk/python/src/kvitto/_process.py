from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, NamedTuple

from ._errors import NotFoundError, TransportError, from_server
from ._results import Completed, ExecResult, Json, known
from ._transport import Reply, Transport, given, route, to_bytes

Command = str | Sequence[str | PathLike[str]]
"""A string is a script for `sh -c`. No shell reads a list."""

MAX_OUTPUT = 16 << 20
_PIECE = 256 << 10
"""How much input goes in one request, whose size the server limits."""


class Output(NamedTuple):
    stream: Literal["stdout", "stderr"]
    data: bytes
    """It may end in the middle of a character."""


def base64(data: str | bytes) -> str:
    return b64encode(to_bytes(data)).decode()


def exec_spec(command: Command, stdin: str | bytes | None, env: Mapping[str, str] | None, **more: object) -> Json:
    argv = ["sh", "-c", command] if isinstance(command, str) else list(command)
    return given(argv=argv, stdin=base64(stdin) if stdin else None, env=dict(env) if env else None, **more)


class Process:
    """A running command. Iterate over it for its output: the command waits while that is not read.

    One thread may read while others write, signal or cancel. To leave a `with` block hangs up,
    which ends a command that still runs.
    """

    def __init__(self, transport: Transport, reply: Reply) -> None:
        self._transport = transport
        self._reply = reply
        self._frames = reply.lines()
        self._path = ""
        self._exit: Json = {}
        while not self._path:
            self._next()

    def _next(self) -> Output | None:
        frame: Any = next(self._frames, None)
        if frame is None:
            raise TransportError("connection", "the command's stream was cut, and the command was ended")
        match frame["type"]:
            case "start":
                self._path = route("/v1/sandboxes/{}/execs/{}", frame["sandbox"], frame["handle"])
            case "stdout" | "stderr":
                return Output(frame["type"], b64decode(frame["data"]))
            case "error":
                self.close()
                raise from_server(frame["error"])
            case "exit":
                self._exit = frame
                self.close()
        return None

    def __iter__(self) -> Iterator[Output]:
        while not self._exit:
            if output := self._next():
                yield output

    def wait(self) -> ExecResult:
        """Waits for the end, and drops any output that has not been read."""
        while not self._exit:
            self._next()
        return ExecResult(**known(ExecResult, self._exit["result"]))

    def collect(self, max_output: int = MAX_OUTPUT) -> Completed:
        """Waits for the end, and keeps `max_output` bytes of each stream's unread output."""
        kept = {"stdout": bytearray(), "stderr": bytearray()}
        truncated = False
        for stream, data in self:
            room = max(0, max_output - len(kept[stream]))
            kept[stream] += data[:room]
            truncated |= len(data) > room
        stdout, stderr = bytes(kept["stdout"]), bytes(kept["stderr"])
        return Completed(**vars(self.wait()), stdout_bytes=stdout, stderr_bytes=stderr, truncated=truncated)

    def write(self, data: str | bytes) -> None:
        """Gives input to a command that has `stdin_open`, and blocks until that is taken.

        If the command answers at length before it has read it all, write from another thread.
        """
        whole = to_bytes(data)
        for at in range(0, len(whole), _PIECE):
            self._transport.send("POST", f"{self._path}/stdin", whole[at : at + _PIECE], patient=True).read()

    def end(self) -> None:
        """Ends the input."""
        self._unless_over("POST", f"{self._path}/stdin?close=true", patient=True)

    def signal(self, name: Literal["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2"]) -> None:
        self._transport.send("POST", f"{self._path}/signal", {"signal": name}).read()

    def resize(self, rows: int, columns: int) -> None:
        self._transport.send("POST", f"{self._path}/resize", {"rows": rows, "columns": columns}).read()

    def cancel(self) -> None:
        """Ends the command and all that it started, if it still runs. The result's `reason` is then "cancelled"."""
        self._unless_over("DELETE", self._path)

    def _unless_over(self, method: str, path: str, patient: bool = False) -> None:
        try:
            self._transport.send(method, path, patient=patient).read()
        except NotFoundError as error:
            if error.code != "no_exec":
                raise

    def close(self) -> None:
        """Hangs up, which ends a command that still runs and loses its result."""
        self._reply.close()

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
