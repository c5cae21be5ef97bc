"""Getting a stream ready for transfers."""

from typing import Any

from kvikio import raw
from kvikio._buffers import stream_handle
from kvikio.errors import check


def stream_register(raw_stream: Any, flags: int) -> None:
    """Does now the set-up that the stream's first transfer would block for.

    `flags` are cuFile's hints, and are not used.
    """
    check(raw.kvikio_context_prepare_stream(None, stream_handle(raw_stream)))


def stream_deregister(raw_stream: Any) -> None:
    """Does nothing, since the library keeps no state for a single stream."""
