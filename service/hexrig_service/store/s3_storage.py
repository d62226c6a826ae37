"""Holds artifacts as objects in an S3 bucket, so that the service's processes need no shared folder.

An artifact's key is PREFIX/artifacts/DIGEST. A direct upload goes to PREFIX/incoming/TICKET, and is copied to its key
only once the service has checked it, since not every S3 server enforces a checksum.
"""

import hashlib
import math
import re
import secrets
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import IO, TYPE_CHECKING, cast

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from hexrig import patterns
from hexrig.errors import InputError
from hexrig.files import CHUNK_BYTES, DirectUpload, check_digest
from hexrig.observation import Blob
from hexrig.runtime.settings import Settings
from hexrig_service.store.storage import (
    DamagedArtifactError,
    Storage,
    StorageAwayError,
    Stored,
    UnreadableArtifactError,
)

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

# S3's own limits, for one PUT or copy and for one DeleteObjects.
MAX_PUT_BYTES = 5 * 2**30
MAX_REMOVED_AT_ONCE = 1000
# A transfer only has to begin within this time.
URL_LIFE_S = 900
# Every claim asks whether the storage has a problem.
PROBE_INTERVAL_S = 5.0
WRITES_AT_ONCE = 8
MISSING = ("404", "NoSuchKey")
CONFIG = Config(
    signature_version="s3v4",
    connect_timeout=3,
    read_timeout=60,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=64,
    # Each read is checked against its SHA-256, and many servers refuse the library's trailing checksums.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


class S3Storage(Storage):
    """The bucket and prefix of HEXRIG_S3_URL. It makes no connection until it is used."""

    is_remote = True

    def __init__(self, settings: Settings, url: str) -> None:
        self._settings = settings
        self._url = url
        self._bucket, _, prefix = url.removeprefix("s3://").rstrip("/").partition("/")
        self._artifacts, self._incoming = (f"{prefix}/{name}/".lstrip("/") for name in ("artifacts", "incoming"))
        self._probe: tuple[float, str | None] = (-math.inf, None)

    def __str__(self) -> str:
        return self._url

    @cached_property
    def _client(self) -> "S3Client":
        given = self._settings
        session = boto3.Session(given.s3_access_key, given.s3_secret_key, region_name=given.s3_region)
        # A server other than Amazon's seldom has a host name for each bucket.
        style = Config(s3={"addressing_style": "path" if given.s3_endpoint else "virtual"})
        return session.client("s3", endpoint_url=given.s3_endpoint, config=CONFIG.merge(style))

    @contextmanager
    def _asking(self) -> Iterator["S3Client"]:
        """Gives the client. A missing object raises FileNotFoundError, and any other failure StorageAwayError."""
        try:
            yield self._client
        except (Boto3Error, BotoCoreError, ClientError) as error:
            if isinstance(error, ClientError) and error.response.get("Error", {}).get("Code") in MISSING:
                raise FileNotFoundError(f"{self} lacks an object") from error
            raise StorageAwayError(f"the artifacts' bucket {self} can't be used: {error}") from error

    def find(self, digest: str) -> Stored | None:
        """Asks for an object's size and time."""
        with suppress(FileNotFoundError), self._asking() as s3:
            head = s3.head_object(Bucket=self._bucket, Key=self._artifacts + digest)
            return Stored(digest, head["ContentLength"], head["LastModified"].timestamp())
        return None

    def __iter__(self) -> Iterator[Stored]:
        return (each for each in self._under(self._artifacts) if re.fullmatch(patterns.DIGEST, each.digest))

    def _under(self, prefix: str) -> Iterator[Stored]:
        with self._asking() as s3:
            for page in s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix):
                for each in page.get("Contents", ()):
                    yield Stored(each["Key"].removeprefix(prefix), each["Size"], each["LastModified"].timestamp())

    @contextmanager
    def reading(self, digest: str) -> Iterator[IO[bytes]]:
        """Streams an object."""
        key = self._artifacts + digest
        try:
            with self._asking() as s3:
                found = s3.get_object(Bucket=self._bucket, Key=key)
        except FileNotFoundError as error:
            raise UnreadableArtifactError(f"the stored artifact {digest} is missing") from error
        with self._asking() as s3, closing(found["Body"]) as body:
            try:
                yield cast("IO[bytes]", body)
            except DamagedArtifactError:
                with suppress(BotoCoreError, ClientError):
                    if s3.head_object(Bucket=self._bucket, Key=key)["ETag"] == found["ETag"]:
                        s3.delete_object(Bucket=self._bucket, Key=key)
                raise

    def incoming(self) -> IO[bytes]:
        """Opens a nameless file in the home, since a container's /tmp is often in memory."""
        return tempfile.TemporaryFile(dir=self._settings.home)

    def keep(self, file: IO[bytes], digest: str, stored_at: float | None = None) -> None:
        """Uploads a file, in parts if it is large. S3 dates it itself."""
        file.seek(0)
        with self._asking() as s3:
            s3.upload_fileobj(file, self._bucket, self._artifacts + digest)

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Uploads several objects at a time."""
        with self._asking() as s3, ThreadPoolExecutor(WRITES_AT_ONCE) as pool:
            sent = [
                pool.submit(s3.put_object, Bucket=self._bucket, Key=self._artifacts + digest, Body=data)
                for digest, data in contents.items()
            ]
            for each in sent:
                each.result()

    def remove(self, digests: Collection[str]) -> None:
        """Removes objects, many in each request."""
        self._remove([self._artifacts + digest for digest in digests])

    def _remove(self, keys: list[str]) -> None:
        for start in range(0, len(keys), MAX_REMOVED_AT_ONCE):
            with self._asking() as s3:
                answer = s3.delete_objects(
                    Bucket=self._bucket,
                    Delete={"Objects": [{"Key": key} for key in keys[start : start + MAX_REMOVED_AT_ONCE]]},
                )
            if errors := answer.get("Errors"):
                raise StorageAwayError(f"{self} did not remove {errors[0]['Key']}: {errors[0]['Message']}")

    def remove_abandoned(self, moment: float) -> None:
        """Removes the direct uploads that were never finished, and the parts that a killed process had sent."""
        self._remove([self._incoming + each.digest for each in self._under(self._incoming) if each.stored_at < moment])
        with self._asking() as s3:
            unfinished = s3.list_multipart_uploads(Bucket=self._bucket, Prefix=self._artifacts).get("Uploads", ())
            for each in unfinished:
                if "Initiated" in each and each["Initiated"].timestamp() < moment:
                    s3.abort_multipart_upload(Bucket=self._bucket, Key=each["Key"], UploadId=each["UploadId"])

    def problem(self) -> str | None:
        """Says why the bucket could not be reached, when it was last tried."""
        tried_at, problem = self._probe
        if time.monotonic() - tried_at > PROBE_INTERVAL_S:
            # Meanwhile other threads take the last answer, and do not wait for a bucket that hangs.
            self._probe = (time.monotonic(), problem)
            try:
                with self._asking() as s3:
                    s3.head_bucket(Bucket=self._bucket)
                problem = None
            except FileNotFoundError:
                problem = f"the artifacts' bucket {self._bucket} does not exist, so no work is given out"
            except StorageAwayError as error:
                problem = f"{error}, so no work is given out"
            self._probe = (time.monotonic(), problem)
        return problem

    def download_url(self, digest: str) -> str | None:
        """Signs an address for one object, unless direct transfers are off."""
        if not self._settings.s3_direct:
            return None
        return self._signed("get_object", Key=self._artifacts + digest)

    def begin_upload(self, blob: Blob) -> DirectUpload | None:
        """Signs an address that takes a file of just this size, unless direct transfers are off or it is too large."""
        if not self._settings.s3_direct or blob.size > MAX_PUT_BYTES:
            return None
        ticket = secrets.token_hex(32)
        url = self._signed("put_object", Key=self._incoming + ticket, ContentLength=blob.size)
        return DirectUpload(url=url, ticket=ticket)

    def _signed(self, operation: str, **parameters: str | int) -> str:
        with self._asking() as s3:
            return s3.generate_presigned_url(operation, {"Bucket": self._bucket, **parameters}, URL_LIFE_S)

    def finish_upload(self, blob: Blob, ticket: str) -> bool:
        """Checks an upload's SHA-256, and has the bucket copy it to the artifact's key."""
        key, actual = self._incoming + ticket, hashlib.sha256()
        with suppress(FileNotFoundError), self._asking() as s3:
            sent = s3.get_object(Bucket=self._bucket, Key=key)
            for chunk in sent["Body"].iter_chunks(CHUNK_BYTES):
                actual.update(chunk)
            try:
                check_digest(blob.digest, actual.hexdigest())
            except InputError:
                self._remove([key])
                raise
            # The address still takes uploads, so only the version that was read may be copied.
            s3.copy_object(
                Bucket=self._bucket,
                Key=self._artifacts + blob.digest,
                CopySource={"Bucket": self._bucket, "Key": key},
                CopySourceIfMatch=sent["ETag"],
            )
            self._remove([key])
            return True
        return False
