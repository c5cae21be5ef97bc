"""Files on HTTP, S3 and WebHDFS servers."""

import ctypes as c
import enum
import os
from collections.abc import Sequence
from typing import Any

from kvikio import raw
from kvikio._buffers import view_of
from kvikio._files import File, open_file
from kvikio._futures import IOFuture
from kvikio._library import c_text, optional_text, unsigned
from kvikio.errors import InvalidArgumentError, produce


class RemoteEndpointType(enum.Enum):
    """The kind of server behind a URL. AUTO infers the kind from the URL."""

    AUTO = 0
    S3 = 1
    S3_PUBLIC = 2
    S3_PRESIGNED_URL = 3
    WEBHDFS = 4
    HTTP = 5
    # KvikIO has neither of these.
    GCS = 6
    AZURE = 7


_ENDPOINTS = {
    RemoteEndpointType.AUTO: 0,
    RemoteEndpointType.S3: raw.KVIKIO_ENDPOINT_S3,
    RemoteEndpointType.S3_PUBLIC: raw.KVIKIO_ENDPOINT_S3_PUBLIC,
    RemoteEndpointType.S3_PRESIGNED_URL: raw.KVIKIO_ENDPOINT_S3_PRESIGNED,
    RemoteEndpointType.WEBHDFS: raw.KVIKIO_ENDPOINT_WEBHDFS,
    RemoteEndpointType.HTTP: raw.KVIKIO_ENDPOINT_HTTP,
    RemoteEndpointType.GCS: raw.KVIKIO_ENDPOINT_GCS,
    RemoteEndpointType.AZURE: raw.KVIKIO_ENDPOINT_AZURE,
}
_TYPES = {endpoint: kind for kind, endpoint in _ENDPOINTS.items()}


def is_remote_file_available() -> bool:
    """Returns whether the library was built with support for remote files."""
    return bool(raw.kvikio_path_endpoint(b"http://localhost/", None, c.c_uint32()) == raw.KVIKIO_OK)


def infer_remote_endpoint_type(url: str) -> RemoteEndpointType:
    """Returns the kind of server that the form of the URL suggests, without any request."""
    options = raw.kvikio_remote_options(allowed_endpoints=sum(_TYPES))
    return _TYPES[produce(c.c_uint32, raw.kvikio_path_endpoint, c_text(url), options)]


class RemoteFile(File):
    """A read-only file on a server, made by one of the `open` methods.

    Passing the size as `nbytes` saves the request that would ask for it.
    """

    def __init__(self, url: str, nbytes: int | None, **options: Any) -> None:
        remote = raw.kvikio_remote_options(size=unsigned(nbytes or 0, "nbytes"), **options)
        self._handle = open_file(url, "r", raw.kvikio_file_options(remote=c.pointer(remote)))
        # A URL may have secrets before its host and after its path.
        scheme, _, rest = url.partition("://")
        self._name = (
            f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
            if "@" not in rest.partition("?")[2]
            else scheme
        )

    @classmethod
    def open(
        cls,
        url: str,
        remote_endpoint_type: RemoteEndpointType = RemoteEndpointType.AUTO,
        allow_list: Sequence[RemoteEndpointType] | None = None,
        nbytes: int | None = None,
    ) -> "RemoteFile":
        """Opens a URL of any kind. `allow_list` limits the kinds of server that are accepted."""
        allowed = sum(
            {_ENDPOINTS[kind] for kind in (_ENDPOINTS if allow_list is None else allow_list)}
        )
        if not allowed:
            raise ValueError("`allow_list` allows no kind of server")
        return cls(
            url, nbytes, endpoint=_ENDPOINTS[remote_endpoint_type], allowed_endpoints=allowed
        )

    @classmethod
    def open_http(cls, url: str, nbytes: int | None = None) -> "RemoteFile":
        """Opens a URL on a plain HTTP or HTTPS server."""
        return cls.open(url, RemoteEndpointType.HTTP, nbytes=nbytes)

    @classmethod
    def open_s3_public(cls, url: str, nbytes: int | None = None) -> "RemoteFile":
        """Opens a public S3 object, with unsigned requests."""
        return cls.open(url, RemoteEndpointType.S3_PUBLIC, nbytes=nbytes)

    @classmethod
    def open_s3_presigned_url(cls, presigned_url: str, nbytes: int | None = None) -> "RemoteFile":
        """Opens an S3 object through a URL that carries its own signature."""
        return cls.open(presigned_url, RemoteEndpointType.S3_PRESIGNED_URL, nbytes=nbytes)

    @classmethod
    def open_webhdfs(cls, url: str, nbytes: int | None = None) -> "RemoteFile":
        """Opens a file through Hadoop's WebHDFS API."""
        return cls.open(url, RemoteEndpointType.WEBHDFS, nbytes=nbytes)

    @classmethod
    def open_s3(
        cls,
        bucket_name: str,
        object_name: str,
        nbytes: int | None = None,
        aws_region_name: str | None = None,
        aws_access_key_id: str | None = None,
        aws_secret_access_key: str | None = None,
        aws_endpoint_url: str | None = None,
        aws_session_token: str | None = None,
    ) -> "RemoteFile":
        """Opens an S3 object by bucket and key. Missing arguments come from the AWS_ variables."""
        if "/" in bucket_name:
            raise ValueError("a bucket's name has no slash")
        return cls.open_s3_url(
            f"s3://{bucket_name}/{object_name}",
            nbytes,
            aws_region_name,
            aws_access_key_id,
            aws_secret_access_key,
            aws_endpoint_url,
            aws_session_token,
        )

    @classmethod
    def open_s3_url(
        cls,
        url: str,
        nbytes: int | None = None,
        aws_region_name: str | None = None,
        aws_access_key_id: str | None = None,
        aws_secret_access_key: str | None = None,
        aws_endpoint_url: str | None = None,
        aws_session_token: str | None = None,
    ) -> "RemoteFile":
        """Opens an S3 object by its URL. Missing arguments come from the AWS_ variables."""
        given = {
            "AWS_ACCESS_KEY_ID": aws_access_key_id,
            "AWS_SECRET_ACCESS_KEY": aws_secret_access_key,
        }
        key_id, secret = (
            optional_text(value or os.environ.get(name)) for name, value in given.items()
        )
        # The environment's session token belongs only with the environment's key.
        token = optional_text(
            aws_session_token
            or (None if aws_access_key_id else os.environ.get("AWS_SESSION_TOKEN"))
        )
        credentials = (
            c.pointer(raw.kvikio_credentials(key_id=key_id, secret=secret, token=token))
            if key_id or secret
            else None
        )
        region, server = optional_text(aws_region_name), optional_text(aws_endpoint_url)
        return cls(
            url,
            nbytes,
            endpoint=raw.KVIKIO_ENDPOINT_S3,
            region=region,
            server=server,
            credentials=credentials,
        )

    def __str__(self) -> str:
        return f"<RemoteFile {self._name}>"

    def remote_endpoint_type(self) -> RemoteEndpointType:
        """Returns the kind of server that the open settled on."""
        return _TYPES[self._get(c.c_uint32, raw.kvikio_file_endpoint)]

    def nbytes(self) -> int:
        """Returns the size of the remote file."""
        return self._get(c.c_uint64, raw.kvikio_file_size)

    def pread(self, buf: Any, size: int | None = None, file_offset: int = 0) -> IOFuture:
        """Starts reading `size` bytes, or the whole buffer. A range past the end is refused."""
        wanted = view_of(buf, is_destination=True).nbytes if size is None else size
        if file_offset + wanted > self.nbytes():
            raise InvalidArgumentError(
                f"{wanted} bytes at offset {file_offset} end past the file's {self.nbytes()} bytes"
            )
        return self._start(True, buf, size, file_offset)

    def read(self, buf: Any, size: int | None = None, file_offset: int = 0) -> int:
        """Reads as `pread` does, waits, and returns the number of bytes."""
        return self.pread(buf, size, file_offset)._wait_or_cancel()
