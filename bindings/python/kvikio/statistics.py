"""Totals of all transfers over a span of time."""

import ctypes as c
import dataclasses
import json
from typing import Any, Self, TypedDict

from kvikio import raw
from kvikio.errors import check, produce


def _formatted(summary: raw.kvikio_summary, flags: int) -> str:
    text = c.create_string_buffer(4096)
    check(raw.kvikio_summary_format(summary, flags, text, len(text), None))
    return text.value.decode()


@dataclasses.dataclass(frozen=True)
class Summary:
    """The totals that a SummaryMonitor had counted at one moment."""

    class BackendTotals(TypedDict):
        """The share of one backend, such as POSIX or GDS, in the totals."""

        num_ops: int
        bytes_transferred: int
        total_duration_ns: int
        num_errors: int

    start_unix_ns: int
    end_unix_ns: int
    num_ops: int
    num_reads: int
    num_writes: int
    bytes_requested: int
    bytes_transferred: int
    bytes_read: int
    bytes_written: int
    num_errors: int
    busy_ns: int
    total_duration_ns: int
    by_backend: dict[str, BackendTotals] = dataclasses.field(hash=False)
    counters: dict[str, int] = dataclasses.field(hash=False)
    wall_ns: int
    busy_bytes_per_sec: float
    busy_fraction: float
    mean_duration_ns: int

    @staticmethod
    def deserialize(data: bytes) -> "Summary":
        """Rebuilds a summary from the bytes of `serialize`."""
        if len(data) != c.sizeof(raw.kvikio_summary):
            raise ValueError("those are not the bytes of a summary")
        summary = Summary(
            **json.loads(
                _formatted(raw.kvikio_summary.from_buffer_copy(data), raw.KVIKIO_REPORT_JSON)
            )
        )
        # The bytes are not a field, so that `dataclasses.asdict` has only the totals.
        vars(summary)["_bytes"] = bytes(data)
        return summary

    def serialize(self) -> bytes:
        """Returns bytes for `deserialize`, in another process on the same kind of machine."""
        return bytes(vars(self)["_bytes"])

    def _raw(self) -> raw.kvikio_summary:
        return raw.kvikio_summary.from_buffer_copy(self.serialize())

    def since(self, previous: "Summary") -> "Summary":
        """Returns the totals of the time after `previous`.

        `previous` must be an earlier summary of the same monitor, with no reset in between.
        """
        return self.deserialize(
            bytes(
                produce(raw.kvikio_summary, raw.kvikio_summary_since, self._raw(), previous._raw())
            )
        )

    def to_json(self) -> str:
        """Returns the totals as a JSON object."""
        return _formatted(self._raw(), raw.KVIKIO_REPORT_JSON)

    def report(self, all_rows: bool = False) -> str:
        """Returns the totals as a table for people. `all_rows` includes the unused rows."""
        return _formatted(self._raw(), raw.KVIKIO_REPORT_ALL_ROWS * all_rows)

    def __str__(self) -> str:
        return self.report()


class SummaryMonitor:
    """Counts the transfers of all threads that start after the monitor is made."""

    _pointer = None

    def __init__(self) -> None:
        self._pointer = produce(c.c_void_p, raw.kvikio_monitor_create, None)

    def get(self) -> Summary:
        """Returns the totals so far."""
        return Summary.deserialize(
            bytes(produce(raw.kvikio_summary, raw.kvikio_monitor_get_summary, self._pointer))
        )

    def since(self, previous: Summary) -> Summary:
        """Returns the totals of the time after `previous`, an earlier result of `get`."""
        return self.get().since(previous)

    def reset(self) -> None:
        """Sets the totals to zero, and starts a new span of time."""
        check(raw.kvikio_monitor_reset(self._pointer))

    def stop(self) -> None:
        """Stops counting. The totals can still be read."""
        check(raw.kvikio_monitor_stop(self._pointer))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __reduce__(self) -> Any:
        raise TypeError("a monitor cannot be pickled or copied; its summaries can")

    def __del__(self, free: Any = raw.kvikio_monitor_free) -> None:
        free(self._pointer)
