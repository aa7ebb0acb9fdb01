"""A copy of the results folder on S3, from which a run can resume on any machine."""

import hashlib
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from confoundry.errors import ConfoundryError
from confoundry.experiment.events import Listener
from confoundry.experiment.store.folder import (
    CHECKPOINT,
    ERROR,
    MANIFEST,
    CopiedFile,
    Copy,
    ResultsFolder,
)

if TYPE_CHECKING:
    from confoundry.experiment.events import Update
    from confoundry.experiment.spec.trial import Trial

LEASE = ".lease"
LEASE_SECONDS = 120
SECONDS_BETWEEN_UPLOADS = 2.0
S3_ERRORS = (BotoCoreError, ClientError)


class Bucket:
    """`s3://BUCKET/PREFIX`. Credentials and AWS_ENDPOINT_URL are found as boto3 finds them."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.name, _, prefix = url.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix.strip('/')}/"
        if not url.startswith("s3://") or not self.name or self.prefix == "/":
            raise ConfoundryError(f"'{url}' is not a folder on S3. Write s3://BUCKET/FOLDER.")
        limits = Config(connect_timeout=10, read_timeout=30, retries={"max_attempts": 2})
        with self.explaining():
            self.client = boto3.client("s3", config=limits)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except S3_ERRORS as error:
            raise ConfoundryError(
                f"Cannot use {self.url}: {error}. Check the bucket's name, your AWS credentials "
                "and, for a server other than Amazon's, AWS_ENDPOINT_URL."
            ) from error

    def call(self, operation: str, name: str, **arguments: Any) -> dict[str, Any]:
        return getattr(self.client, operation)(
            Bucket=self.name, Key=self.prefix + name, **arguments
        )

    def listing(self) -> dict[str, dict[str, Any]]:
        pages = self.client.get_paginator("list_objects_v2")
        with self.explaining():
            return {
                entry["Key"].removeprefix(self.prefix): entry
                for page in pages.paginate(Bucket=self.name, Prefix=self.prefix)
                for entry in page.get("Contents", [])
                if entry["Key"] != self.prefix + LEASE and not entry["Key"].endswith("/")
            }

    def read(self, name: str) -> bytes:
        with self.explaining():
            return self.call("get_object", name)["Body"].read()

    def copy(self) -> Copy:
        return {
            name: CopiedFile(entry["LastModified"].timestamp(), partial(self.read, name))
            for name, entry in self.listing().items()
        }


class _Lease:
    """Keeps other machines out. It lapses unless renewed, so a dead one blocks nobody for long."""

    def __init__(self, bucket: Bucket, holder: str) -> None:
        self.bucket, self.holder = bucket, holder
        self.renewed_at = -float(LEASE_SECONDS)

    def hold(self) -> None:
        """Take or renew it. The write is conditional, so only one of two rivals succeeds."""
        if time.monotonic() - self.renewed_at < LEASE_SECONDS / 6:
            return
        try:
            held = self.bucket.call("get_object", LEASE)
        except self.bucket.client.exceptions.NoSuchKey:
            condition = {"IfNoneMatch": "*"}
        else:
            holder = held["Body"].read().decode().rpartition(" at ")[0]
            now = parsedate_to_datetime(held["ResponseMetadata"]["HTTPHeaders"]["date"][:29])
            age = (now - held["LastModified"]).total_seconds()
            if holder != self.holder and age < LEASE_SECONDS:
                raise self._refusal(holder)
            condition = {"IfMatch": held["ETag"]}
        try:
            self.bucket.call(
                "put_object", LEASE, Body=f"{self.holder} at {time.time()}", **condition
            )
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412):
                raise self._refusal("another machine") from None
            raise
        self.renewed_at = time.monotonic()

    def _refusal(self, holder: str) -> ConfoundryError:
        return ConfoundryError(
            f"Another run, from {holder}, is writing to {self.bucket.url}. Wait for it, or choose "
            f"another --storage. If it has died, try again in {LEASE_SECONDS} seconds."
        )


class Replica(Listener):
    """Uploads on a thread. While the server is down the run goes on, and the copy falls behind."""

    def __init__(self, bucket: Bucket, folder: ResultsFolder) -> None:
        self.bucket, self.folder = bucket, folder
        self.lease = _Lease(bucket, f"{socket.gethostname()}:{folder.path.resolve()}")
        self.error: str | None = None
        """Why the copy is not up to date, if it is not."""
        self._digests: dict[str, str] = {}
        self._changed: set[str] = set()
        self._stopped = threading.Event()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the bucket's folder, and take from it what the local one lacks."""
        if (copy := self.bucket.copy()) and MANIFEST not in copy:
            raise ConfoundryError(f"{self.bucket.url} holds other files. Choose an empty folder.")
        with self.bucket.explaining():
            self.lease.hold()
        try:
            if copy:
                self.folder.absorb(copy)
            yield
        finally:
            with suppress(ConfoundryError, *S3_ERRORS):
                self.lease.hold()
                self.bucket.call("delete_object", LEASE)

    @contextmanager
    def uploading(self) -> Iterator[None]:
        listing = self.bucket.listing()
        self._digests = {name: entry["ETag"].strip('"') for name, entry in listing.items()}
        self._changed.add("")
        thread = threading.Thread(target=self._follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            thread.join()
            self._changed = {""}
            self._upload_changes()

    def updated(self, trial: Trial, update: Update) -> None:
        self._changed.add(f"trials/{trial.id}")

    def _follow(self) -> None:
        while not self._stopped.is_set():
            self._upload_changes()
            self._stopped.wait(SECONDS_BETWEEN_UPLOADS)

    def _upload_changes(self) -> None:
        try:
            self.lease.hold()
            for under in sorted(self._changed):
                self._changed.discard(under)
                self._upload(under)
            self.error = None
        except (ConfoundryError, OSError, *S3_ERRORS) as error:
            self._changed.add("")
            self.error = str(error)

    def _upload(self, under: str) -> None:
        for name, content in self.folder.contents(under):
            digest = hashlib.md5(content, usedforsecurity=False).hexdigest()
            if self._digests.get(name) == digest:
                continue
            self.lease.hold()
            self.bucket.call("put_object", name, Body=content)
            self._digests[name] = digest
            for spent in (f"{name.rpartition('/')[0]}/{last}" for last in (CHECKPOINT, ERROR)):
                if spent in self._digests and not (self.folder.path / spent).exists():
                    self.bucket.call("delete_object", spent)
                    del self._digests[spent]
