"""BigQuery's two clients, and what becomes of a call that fails."""

import os
import random
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from headwater.config import IngestConfig
from headwater.errors import DataError, HeadwaterError, StorageError, UsageError
from headwater.extras import require

T = TypeVar("T")

_EMULATOR = ("BIGQUERY_EMULATOR_HOST", "BIGQUERY_STORAGE_EMULATOR_HOST")
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 16.0
_CREDENTIALS = "Check GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`."


def library() -> Any:
    return require("google.cloud.bigquery", "bigquery")


def _emulator() -> tuple[str, str]:
    jobs, streams = (os.environ.get(name, "") for name in _EMULATOR)
    if bool(jobs) != bool(streams):
        raise UsageError(f"Set both {' and '.join(_EMULATOR)} for an emulator, or neither for BigQuery.")
    return jobs, streams


def job_client(project: str) -> Any:
    if not (host := _emulator()[0]):
        return library().Client(project)
    anonymous = require("google.auth.credentials", "bigquery").AnonymousCredentials()
    endpoint = host if "://" in host else f"http://{host}"
    return library().Client(project, anonymous, client_options={"api_endpoint": endpoint})


def read_client() -> Any:
    return _read_client(_emulator()[1], os.getpid())


@cache
def _read_client(emulator: str, process: int) -> Any:
    """One for each process, since a channel does not survive a fork."""
    # The generated client, because the handwritten one around it reconnects without limit.
    api = require("google.cloud.bigquery_storage_v1.services.big_query_read", "bigquery")
    if not emulator:
        return api.BigQueryReadClient()
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    channel = require("grpc", "bigquery").insecure_channel(emulator.rpartition("://")[2], options)
    return api.BigQueryReadClient(transport=api.transports.BigQueryReadGrpcTransport(channel=channel))


def _diagnose(error: Exception) -> tuple[type[HeadwaterError], str, bool]:
    """The error to raise, its cause in words, and whether another attempt may succeed."""
    library()
    from google.api_core.exceptions import GoogleAPICallError
    from google.auth.exceptions import GoogleAuthError, TransportError

    if isinstance(error, OSError | TransportError):  # Those of requests are among them.
        return StorageError, f"the connection failed ({type(error).__name__}). Check the network.", True
    if isinstance(error, GoogleAuthError):
        cause = f"no usable credentials were found ({type(error).__name__}). {_CREDENTIALS}"
        return StorageError, cause, False
    if not isinstance(error, GoogleAPICallError):
        raise error
    detail = next((it for it in error.errors if isinstance(it, dict)), {})
    status, words = int(error.code or 0), detail.get("message") or error.message
    if status in _PASSING_STATUSES or detail.get("reason") == "rateLimitExceeded":
        return StorageError, f"BigQuery answered {status}: {words}", True
    if status in (401, 403):
        return StorageError, f"BigQuery refused ({status}): {words} {_CREDENTIALS}", False
    return DataError, words, False


class Attempts:
    """Counts the failures of one action since it last made progress."""

    def __init__(self, config: IngestConfig, action: str) -> None:
        self._most, self._action, self.failures = config.max_attempts, action, 0

    def wait_or_raise(self, error: Exception) -> None:
        kind, cause, may_pass = _diagnose(error)
        self.failures += 1
        if not may_pass or self.failures >= self._most:
            tries = f" in {self.failures} attempts" if self.failures > 1 else ""
            raise kind(f"Cannot {self._action}{tries}: {cause}") from None
        time.sleep(min(_FIRST_WAIT * 2 ** (self.failures - 1), _LONGEST_WAIT) * random.uniform(0.5, 1))

    def run(self, call: Callable[[], T]) -> T:
        while True:
            try:
                return call()
            except Exception as error:
                self.wait_or_raise(error)
