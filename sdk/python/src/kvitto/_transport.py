import ipaddress
import json
import os
import socket
import ssl
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from typing import Any
from urllib.parse import quote, urlsplit

from ._errors import AuthError, KvittoError, TransportError, UsageError, from_server


def _exact(text: str, errors: str = "strict") -> bytes:
    try:
        return text.encode(errors=errors)
    except UnicodeEncodeError as error:
        raise UsageError("usage", "a string is not valid Unicode", "give bytes, in a file or as stdin") from error


def _quoted(value: object) -> str:
    """A file's name may hold any bytes, spelt as `os.fsdecode` does."""
    return quote(_exact("true" if value is True else str(value), "surrogateescape"), safe="")


def route(template: str, *values: str) -> str:
    """Fills in a path, and keeps each value to one segment of it."""
    return template.format(*map(_quoted, values))


def given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def to_bytes(data: str | bytes) -> bytes:
    if not isinstance(data, str | bytes | bytearray | memoryview):  # None would empty a file.
        raise UsageError("usage", f"data must be str or bytes, and not {type(data).__name__}")
    return _exact(data) if isinstance(data, str) else bytes(data)


def _own_socket() -> str:
    states = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return "unix:" + os.path.join(os.environ.get("KVITTO_HOME") or os.path.join(states, "kvitto"), "serve/api.sock")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _exact_json(body: Mapping[str, Any]) -> bytes:
    try:
        return _exact(json.dumps(body, ensure_ascii=False, allow_nan=False, default=os.fspath))
    except (TypeError, ValueError) as error:
        raise UsageError("usage", f"an argument cannot be sent: {error}") from error


def _parse(text: bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise TransportError("connection", "the answer is not JSON", "check the server's URL") from error


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise TransportError("timeout", f"{url} was silent for too long", retry=True) from error
    except (OSError, HTTPException) as error:
        absent = isinstance(error, FileNotFoundError | ConnectionRefusedError)
        hint = 'start "kvitto serve", or set KVITTO_URL' if absent else None
        retry = absent or isinstance(error, ConnectionError | BlockingIOError | IncompleteRead)
        raise TransportError("connection", f"the connection to {url} failed: {error}", hint, retry) from error


class _UnixConnection(HTTPConnection):
    def __init__(self, path: str, timeout: float | None) -> None:
        super().__init__("localhost", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


class Reply:
    """The body of an answer. It can be read once, and to stop reading it hangs up."""

    def __init__(self, url: str, connection: HTTPConnection, response: HTTPResponse) -> None:
        self._url = url
        self._connection = connection
        self._response = response
        self._reading = threading.RLock()
        self.closed = False

    def close(self) -> None:
        self.closed = True
        if (sock := self._connection.sock) is not None:
            with suppress(OSError):  # This wakes a thread that is reading.
                sock.shutdown(socket.SHUT_RDWR)
        with self._reading:
            self._response.close()
            self._connection.close()

    def _read(self) -> bytes:
        with self._reading:
            return self._response.read1(1 << 16)

    def chunks(self) -> Generator[bytes, None, None]:
        try:
            with _explained(self._url):
                while chunk := self._read():
                    yield chunk
                if self._response.length:  # read1 takes a body that is cut short for a whole one.
                    raise IncompleteRead(b"", self._response.length)
        finally:
            self.close()

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def json(self) -> Any:
        return _parse(self.read())

    def lines(self) -> Generator[Any, None, None]:
        """Reads one JSON value a line."""
        begun = b""
        for chunk in self.chunks():
            *lines, begun = (begun + chunk).split(b"\n")
            yield from map(_parse, filter(None, lines))
        if begun:
            yield _parse(begun)


class Transport:
    """Requests to one server, with one key. Each has its own connection, so threads can share it."""

    def __init__(self, url: str | None, key: str | None, ca_file: str | None, timeout: float, retries: int) -> None:
        self._url = (os.environ.get("KVITTO_URL") or _own_socket()) if url is None else url
        self._key = (os.environ.get("KVITTO_API_KEY", "") if key is None else key).strip()
        self._timeout = min(timeout, 2**31 / 1000 - 1)  # A socket takes no longer one.
        self._retries = retries
        if not timeout > 0:
            raise UsageError("usage", "timeout_seconds must be above 0")
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            hint = 'set KVITTO_API_KEY to a token from "kvitto apikey create"'
            raise AuthError("unauthorized", "the API key is missing or malformed", hint)
        self._socket = self._url.removeprefix("unix:") if self._url.startswith("unix:") else ""
        self._prefix = ""
        if not self._socket:
            self._locate(ca_file)

    def _locate(self, ca_file: str | None) -> None:
        malformed = UsageError("usage", "the server's URL is malformed", "give unix:PATH or https://HOST:PORT")
        try:
            parts = urlsplit(self._url)
            self._port = parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            raise malformed from None
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username is not None:
            raise malformed
        if parts.scheme == "http" and not _is_loopback(parts.hostname):
            raise UsageError("usage", f"the key would travel to {parts.hostname} in the clear", "use https://")
        self._host, self._prefix = parts.hostname, parts.path.rstrip("/")
        try:
            self._tls = ssl.create_default_context(cafile=ca_file) if parts.scheme == "https" else None
        except OSError as error:
            raise UsageError("usage", f"cannot read {ca_file}: {error}", "ca_file takes certificates in PEM") from error

    def _connection(self, timeout: float | None) -> HTTPConnection:
        if self._socket:
            return _UnixConnection(self._socket, timeout)
        if self._tls:
            return HTTPSConnection(self._host, self._port, timeout=timeout, context=self._tls)
        return HTTPConnection(self._host, self._port, timeout=timeout)

    def send(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | bytes | None = None,
        *,
        query: Mapping[str, object] | None = None,
        idempotency_key: str | None = None,
        traceparent: str | None = None,
        patient: bool = False,
    ) -> Reply:
        """Returns a successful answer with its body unread. A patient request has no time limit."""
        headers = given(**{"Idempotency-Key": idempotency_key, "traceparent": traceparent})
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise UsageError("usage", "an idempotency key or a traceparent must be printable ASCII")
        headers["Authorization"] = f"Bearer {self._key}"
        if isinstance(body, Mapping):
            body, headers["Content-Type"] = _exact_json(body), "application/json"
        elif body is not None:
            headers["Content-Type"] = "application/octet-stream"
        if query:
            path += "?" + "&".join(f"{name}={_quoted(value)}" for name, value in query.items())
        repeatable = method != "POST" or idempotency_key is not None
        attempt = 0
        while True:
            pause = 0.25 * 2**attempt
            try:
                connection = self._connection(None if patient else self._timeout)
                response = self._once(connection, method, self._prefix + path, body, headers)
                reply = Reply(self._url, connection, response)
                if 200 <= response.status < 300:
                    return reply
                with suppress(ValueError):
                    pause = max(0, int(response.getheader("Retry-After", ""))) or pause
                raise _refusal(response.status, reply.read())
            except KvittoError as error:
                untouched = error.code == "rate_limited" or (error.code, error.status) == ("shutting_down", 503)
                lost = error.code == "connection" and error.retry
                if attempt >= self._retries or not (untouched or (repeatable and lost)):
                    raise
            time.sleep(min(pause, self._timeout))
            attempt += 1

    def _once(
        self, connection: HTTPConnection, method: str, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> HTTPResponse:
        try:
            with _explained(self._url):
                connection.connect()
                # A server that refuses a body stops reading it, and its answer says why.
                with suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request(method, path, body, headers)
                return connection.getresponse()
        except BaseException:
            connection.close()
            raise


def _refusal(status: int, body: bytes) -> KvittoError:
    try:
        return from_server(json.loads(body)["error"], status)
    except (ValueError, LookupError, TypeError):
        message = f"the answer, with status {status}, is not kvitto's"
        return TransportError("connection", message, retry=502 <= status <= 504, status=status)
