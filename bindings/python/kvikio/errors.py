"""The library's failures as exceptions. Each is also a RuntimeError, as KvikIO's are."""

import errno
from collections.abc import Callable
from typing import Any

from kvikio import raw


class KvikioError(RuntimeError):
    """The base of the library's exceptions.

    `status` is a `raw.KVIKIO_ERROR_` constant, and `code` is the errno, CUDA or HTTP code, or 0.
    """

    status = code = 0


class InvalidArgumentError(KvikioError, ValueError):
    """The library refused an argument."""


class NegativeSettingError(InvalidArgumentError, OverflowError):
    """A setting was given a negative number."""


class SettingTypeError(InvalidArgumentError, TypeError):
    """A setting was given a value of the wrong type."""


class EndOfFileError(KvikioError, EOFError):
    """The file ended before a read had all its bytes."""


class OutOfMemoryError(KvikioError, MemoryError):
    """Host, pinned or device memory could not be allocated."""


class CancelledError(KvikioError):
    """The request was cancelled before it had finished."""


class UnavailableError(KvikioError):
    """A library, a device, a type or a codec is missing."""


class SystemCallError(OSError, KvikioError):
    """The operating system or a server reported a failure, which `errno` names."""


class DamagedError(SystemCallError):
    """The stored data breaks the rules of its format, or fails its checksum."""


class NotFoundError(SystemCallError, FileNotFoundError):
    """A file, a remote object or an array does not exist."""


class AccessError(SystemCallError, PermissionError):
    """The operating system or a server denied permission."""


class ExistsError(SystemCallError, FileExistsError):
    """A file or an array that was to be created exists already."""


class IsAFolderError(SystemCallError, IsADirectoryError):
    """The path names a folder where a file is needed."""


class NotAFolderError(SystemCallError, NotADirectoryError):
    """A part of the path is a file where a folder is needed."""


_BY_ERRNO: dict[int, type[KvikioError]] = {
    errno.EISDIR: IsAFolderError,
    errno.ENOTDIR: NotAFolderError,
}
# Each status has its exception, and the errno to use if the cause has none, as from a server.
_BY_STATUS: dict[int, tuple[type[KvikioError], int]] = {
    raw.KVIKIO_ERROR_INVALID_ARGUMENT: (InvalidArgumentError, 0),
    raw.KVIKIO_ERROR_NOT_FOUND: (NotFoundError, errno.ENOENT),
    raw.KVIKIO_ERROR_PERMISSION: (AccessError, errno.EACCES),
    raw.KVIKIO_ERROR_EXISTS: (ExistsError, errno.EEXIST),
    raw.KVIKIO_ERROR_NO_SPACE: (SystemCallError, errno.ENOSPC),
    raw.KVIKIO_ERROR_IO: (SystemCallError, errno.EIO),
    raw.KVIKIO_ERROR_OUT_OF_MEMORY: (OutOfMemoryError, 0),
    raw.KVIKIO_ERROR_UNAVAILABLE: (UnavailableError, 0),
    raw.KVIKIO_ERROR_CANCELLED: (CancelledError, 0),
    raw.KVIKIO_ERROR_DAMAGED: (DamagedError, errno.EIO),
}


def check(status: int) -> None:
    """Raises the failure of a call of `raw` that this thread has just made."""
    if status == raw.KVIKIO_OK:
        return
    message, code = raw.kvikio_last_error().decode(errors="replace"), raw.kvikio_last_error_code()
    kind, number = _BY_STATUS.get(status, (KvikioError, 0))
    if raw.kvikio_last_error_source() == raw.KVIKIO_SOURCE_ERRNO:
        kind, number = _BY_ERRNO.get(code, kind), code
    error = kind(number, message) if issubclass(kind, OSError) else kind(message)
    error.status, error.code = status, code
    raise error


def produce(kind: Any, call: Callable[..., int], *arguments: Any) -> Any:
    """Calls a function of `raw`, and returns the value of its last parameter, an output.

    `kind` is the ctypes type of that output. A failure is raised.
    """
    out = kind()
    check(call(*arguments, out))
    return getattr(out, "value", out)
