"""Keeping two machines from writing to one folder on S3."""

import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from confoundry.errors import ConfoundryError

LEASE_SECONDS = 60.0
RENEWALS_PER_LEASE = 6


class _Held(NamedTuple):
    holder: str
    etag: str
    age: float


class Lease:
    """An object that names its holder. It lapses unless renewed, so a dead holder blocks nobody.

    Args:
        stored: boto3's `Object` for it.
        holder: the machine and the local folder, whose own lock keeps out a second such holder.
        url: the folder on S3, for messages.
    """

    def __init__(self, stored: Any, holder: str, url: str) -> None:
        self.stored, self.holder, self.url = stored, holder, url
        self.renewed_at = -float("inf")

    def take(self, notice: Callable[[str], None]) -> None:
        """Wait until another's lease lapses, as a retried job must; refuse if it is renewed."""
        first = held = self._read()
        if first and self._is_rival(first):
            notice(f"A run from {first.holder} holds {self.url}. Waiting to see if it has died.")
            while held and held.etag == first.etag and self._is_rival(held):
                time.sleep(LEASE_SECONDS / 60)
                held = self._read()
        self.hold()

    def hold(self) -> None:
        """Take or renew it. The write is conditional, so only one of two rivals succeeds."""
        if time.monotonic() - self.renewed_at < LEASE_SECONDS / RENEWALS_PER_LEASE:
            return
        if (held := self._read()) and self._is_rival(held):
            raise self._refusal(held.holder)
        condition = {"IfMatch": held.etag} if held else {"IfNoneMatch": "*"}
        try:
            self.stored.put(Body=f"{self.holder} at {time.time()}", **condition)
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412):
                raise self._refusal("another machine") from None
            raise
        self.renewed_at = time.monotonic()

    def release(self) -> None:
        """Delete it, unless it has become another's."""
        self.hold()
        self.stored.delete()

    def _read(self) -> _Held | None:
        try:
            reply = self.stored.get()
        except self.stored.meta.client.exceptions.NoSuchKey:
            return None
        # The server's clock, since the machines' may differ.
        now = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"][:29])
        holder = reply["Body"].read().decode().rpartition(" at ")[0]
        return _Held(holder, reply["ETag"], (now - reply["LastModified"]).total_seconds())

    def _is_rival(self, held: _Held) -> bool:
        return held.holder != self.holder and held.age < LEASE_SECONDS

    def _refusal(self, holder: str) -> ConfoundryError:
        return ConfoundryError(
            f"Another run, from {holder}, is writing to {self.url}. Wait for it, or choose "
            "another --storage."
        )
