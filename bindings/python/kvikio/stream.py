"""Getting a stream ready for transfers."""

from typing import Any

from kvikio import raw
from kvikio._buffers import stream_handle
from kvikio.errors import check


def stream_register(raw_stream: Any, flags: int) -> None:
    """Does ahead of time what the first transfer on it would block for. `flags` are cuFile's hints."""
    check(raw.kvikio_context_prepare_stream(None, stream_handle(raw_stream)))


def stream_deregister(raw_stream: Any) -> None:
    """Nothing is kept for one stream, so there is nothing to undo."""
