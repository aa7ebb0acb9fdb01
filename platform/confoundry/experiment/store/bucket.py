"""A copy of the results folder on S3, from which a run can resume on any machine.

boto3 carries the files. Of the file-system libraries, pyarrow has no conditional write for the
lease, s3fs holds botocore back, and obstore must be told a bucket's region.
"""

import hashlib
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from confoundry.errors import ConfoundryError
from confoundry.experiment.events import Listener, Update
from confoundry.experiment.spec.trial import Trial
from confoundry.experiment.store.folder import (
    CHECKPOINT,
    ERROR,
    MANIFEST,
    CopiedFile,
    Copy,
    ResultsFolder,
)
from confoundry.experiment.store.lease import Lease

LEASE = ".lease"
SECONDS_BETWEEN_UPLOADS = 2.0
S3_ERRORS = (BotoCoreError, ClientError)


class Bucket:
    """`s3://BUCKET/PREFIX`. Credentials and AWS_ENDPOINT_URL are found as boto3 finds them."""

    def __init__(self, url: str) -> None:
        self.url = url
        name, _, prefix = url.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix.strip('/')}/"
        if not url.startswith("s3://") or not name or self.prefix == "/":
            raise ConfoundryError(f"'{url}' is not a folder on S3. Write s3://BUCKET/FOLDER.")
        limits = Config(connect_timeout=10, read_timeout=30, retries={"max_attempts": 2})
        with self.explaining():
            self.bucket = boto3.resource("s3", config=limits).Bucket(name)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns boto3's errors into advice."""
        try:
            yield
        except S3_ERRORS as error:
            raise ConfoundryError(
                f"Cannot use {self.url}: {error}. Check the bucket's name, your AWS credentials "
                "and, for a server other than Amazon's, AWS_ENDPOINT_URL."
            ) from error

    def __getitem__(self, name: str) -> Any:
        return self.bucket.Object(self.prefix + name)

    def listing(self) -> dict[str, Any]:
        """boto3's summary of each file, by its relative name."""
        with self.explaining():
            entries = self.bucket.objects.filter(Prefix=self.prefix)
            found = {entry.key.removeprefix(self.prefix): entry for entry in entries}
        return {n: entry for n, entry in found.items() if n != LEASE and entry.key[-1] != "/"}

    def read(self, name: str, before: Callable[[], None] = lambda: None) -> bytes:
        """A file's content."""
        with self.explaining():
            before()
            return self[name].get()["Body"].read()

    def copy(self, before_each_read: Callable[[], None] = lambda: None) -> Copy:
        """The files, each of which is downloaded only if it is read."""
        return {
            name: CopiedFile(
                entry.last_modified.timestamp(), partial(self.read, name, before_each_read)
            )
            for name, entry in self.listing().items()
        }


class Replica(Listener):
    """Uploads on a thread. While the server is down the run goes on, and the copy falls behind."""

    def __init__(self, bucket: Bucket, folder: ResultsFolder) -> None:
        self.bucket, self.folder = bucket, folder
        self.lease = Lease(
            bucket[LEASE], f"{socket.gethostname()}:{folder.path.resolve()}", bucket.url
        )
        self.error: str | None = None
        """Why the copy is not up to date, if it is not."""
        self._digests: dict[str, str] = {}
        self._changed: set[str] = set()
        self._stopped = threading.Event()

    @contextmanager
    def claimed(self, notice: Callable[[str], None] = print) -> Iterator[None]:
        """Hold the bucket's folder, and take from it what the local one lacks."""
        if (listing := self.bucket.listing()) and MANIFEST not in listing:
            raise ConfoundryError(f"{self.bucket.url} holds other files. Choose an empty folder.")
        with self.bucket.explaining():
            self.lease.take(notice)
        try:
            if copy := self.bucket.copy(self.lease.hold):
                self.folder.absorb(copy)
            yield
        finally:
            with suppress(ConfoundryError, *S3_ERRORS):
                self.lease.release()

    @contextmanager
    def uploading(self) -> Iterator[None]:
        """Keep the copy up to date, and bring it up to date once more at the end."""
        listing = self.bucket.listing()
        self._digests = {name: entry.e_tag.strip('"') for name, entry in listing.items()}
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
        if search := trial.search_id or trial.settings.get("search"):
            self._changed.add(f"trials/{search}")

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
            self.bucket[name].put(Body=content)
            self._digests[name] = digest
            for spent in (f"{name.rpartition('/')[0]}/{last}" for last in (CHECKPOINT, ERROR)):
                if spent in self._digests and not (self.folder.path / spent).exists():
                    self.bucket[spent].delete()
                    del self._digests[spent]
