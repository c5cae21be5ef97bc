"""Random data, device memory and a web server for the tests."""

import contextlib
import ctypes as c
import functools
import http.server
import pathlib
import threading

import numpy as np

from kvikio import raw
from kvikio.errors import check, produce

NUMBERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)] + [
    "?",
    "f2",
    "f4",
    "f8",
    "c8",
    "c16",
]


def values(random, shape, dtype):
    """Returns a random array of small numbers, which any dtype can hold."""
    dtype = np.dtype(dtype)
    numbers = random.integers(0, 2 if dtype.kind == "b" else 120, shape)
    if dtype.kind in "ifc":
        numbers = numbers - 60
    return np.asarray(numbers * {"f": 0.37, "c": 0.5 - 2j}.get(dtype.kind, 1)).astype(dtype)


def any_key(random, shape):
    """Returns a random index or slice for each dimension."""

    def index(length):
        if length and random.random() < 0.2:
            return int(random.integers(-length, length))
        ends = (
            sorted(random.integers(0, length + 1, 2).tolist())
            if random.random() < 0.6
            else [None] * 2
        )
        step = int(random.choice([1, 1, 1, 2, 5, -1, -3]))
        return slice(*(ends if step > 0 else ends[::-1]), step)

    return tuple(map(index, shape))


def any_shape(random, longest=14):
    """Returns a random shape of 1 to 3 dimensions."""
    return tuple(random.integers(1, longest, random.integers(1, 4)).tolist())


class OnDevice:
    """A device copy of an array. It needs no CuPy, and so works with the driver double too."""

    def __init__(self, array, stream=None):
        self.host = np.array(array, order="C")
        size = max(self.host.nbytes, 1)
        self.address = produce(
            c.c_void_p, raw.kvikio_memory_alloc, raw.KVIKIO_MEMORY_DEVICE, -1, size, None
        )
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (self.address, False),
            "shape": self.host.shape,
            "typestr": self.host.dtype.str,
            "stream": stream,
        }
        check(raw.kvikio_memory_copy(self.address, self.host.ctypes.data, self.host.nbytes, None))

    def get(self):
        """Copies the array back to the host, and returns it."""
        check(raw.kvikio_memory_copy(self.host.ctypes.data, self.address, self.host.nbytes, None))
        return self.host

    def __del__(self):
        raw.kvikio_memory_free(self.address, None)


def assert_reads_as(array, expected, random):
    """Checks the whole array, and random selections read to host and to device memory."""
    expected = np.asarray(expected)
    assert (array.shape, array.dtype.name) == (expected.shape, expected.dtype.name)
    np.testing.assert_array_equal(array[...], expected)
    for _ in range(4):
        key = any_key(random, expected.shape)
        np.testing.assert_array_equal(array[key], expected[key], str(key))
        on_device = OnDevice(np.ones(np.shape(expected[key]), array.dtype))
        np.testing.assert_array_equal(array.read(key, out=on_device).get(), expected[key], str(key))


def write_at_random(array, model, random):
    """Writes random selections to the stored array, and the same to the NumPy `model`."""
    for is_on_device in (False, True, False):
        key = any_key(random, model.shape)
        model[key] = new = values(random, np.shape(model[key]), array.dtype)
        array.write(OnDevice(new) if is_on_device else new, key)


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        path = pathlib.Path(self.translate_path(self.path))
        if not path.is_file() or "Range" not in self.headers:
            return super().do_GET()
        whole = path.read_bytes()
        first, last = map(
            int, self.headers["Range"].removeprefix("bytes=").split(",")[0].split("-")
        )
        body = whole[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", len(body))
        self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(whole)}")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(http.server.ThreadingHTTPServer):
    # A connection that finds the queue full waits for a second.
    request_queue_size = 256


@contextlib.contextmanager
def web_server():
    """Serves the current folder on loopback. Yields its URL, and the requests' headers."""
    handler = functools.partial(_Handler, directory=pathlib.Path.cwd())
    with _Server(("127.0.0.1", 0), handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", server.requests
        server.shutdown()


def air_temperature(steps=2920):
    """Returns a dataset that is shaped and packed like xarray's example of this name."""
    import xarray

    random = np.random.default_rng(0)
    air = (270 + 20 * random.standard_normal((steps, 25, 53))).clip(200, 320)
    air[3, 4, 5] = np.nan
    dataset = xarray.Dataset(
        {"air": (("time", "lat", "lon"), air, {"units": "degK"}), "scalar": ((), 7.5)},
        {
            "time": np.datetime64("2013-01-01", "ns") + np.arange(steps) * np.timedelta64(6, "h"),
            "lat": np.linspace(75, 15, 25, dtype="f4"),
            "lon": np.linspace(200, 330, 53, dtype="f4"),
        },
        {"title": "generated"},
    )
    dataset.air.encoding = {
        "dtype": "i2",
        "scale_factor": 0.01,
        "_FillValue": -32768,
        "chunks": (1, 25, 53),
    }
    return dataset
