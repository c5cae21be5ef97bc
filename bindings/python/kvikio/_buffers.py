"""Finds an object's memory through the buffer protocol, an array interface or DLPack."""

import contextlib
import ctypes as c
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from kvikio import raw
from kvikio._library import unsigned

ELEMENT_TYPES: dict[str, int] = {
    name.removeprefix("KVIKIO_TYPE_").lower(): number
    for name, number in vars(raw).items()
    if name.startswith("KVIKIO_TYPE_") and name != "KVIKIO_TYPE_OPAQUE"
}
# DLPack's codes for the types whose names do not end with their bits.
_DLPACK_TYPES = {6: "bool"} | {
    code: f"float8_{name}"
    for code, name in enumerate(
        ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"], 7
    )
}
LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2


class View(NamedTuple):
    """The address and layout of a caller's buffer, in host or device memory."""

    address: int
    shape: tuple[int, ...]
    # The strides count bytes.
    strides: tuple[int, ...]
    itemsize: int
    # A NumPy dtype, or DLPack's name for one.
    dtype: Any
    is_read_only: bool
    # The stream on which the buffer's producer may still be using the buffer.
    stream: int | None
    # The object that keeps the memory alive.
    owner: object

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements have no gaps, in C's order or in Fortran's."""
        long_axes = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] > 1]
        return 0 in self.shape or any(
            tuple(stride for _, stride in axes)
            == packed_strides([count for count, _ in axes], self.itemsize)
            for axes in (long_axes, long_axes[::-1])
        )


def packed_strides(shape: Any, itemsize: int) -> tuple[int, ...]:
    """Returns the byte strides of a contiguous array in C order."""
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def element_type_of(dtype: Any) -> int:
    """Returns the KVIKIO_TYPE_ constant of a dtype, or raises TypeError."""
    number = ELEMENT_TYPES.get(getattr(dtype, "name", dtype))
    if number is None or not getattr(dtype, "isnative", True):
        raise TypeError(
            f"an array holds numbers or booleans in this machine's byte order, and not {dtype}"
        )
    return number


def _from_interface(interface: dict[str, Any], owner: object) -> View:
    dtype, shape = getattr(owner, "dtype", None), tuple(interface["shape"])
    if not isinstance(dtype, np.dtype):
        dtype = np.dtype(interface["typestr"])
    if dtype.hasobject or interface.get("mask") is not None:
        raise TypeError("the buffer has Python objects or a mask, and not plain bytes")
    address, is_read_only = interface["data"]
    strides = tuple(interface.get("strides") or packed_strides(shape, dtype.itemsize))
    stream = interface.get("stream")
    return View(address or 0, shape, strides, dtype.itemsize, dtype, is_read_only, stream, owner)


class _Tensor(c.Structure):
    """DLPack's DLTensor."""

    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class _VersionedTensor(c.Structure):
    """DLPack's DLManagedTensorVersioned."""

    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("manager", c.c_void_p * 2),
        ("flags", c.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = c.PYFUNCTYPE(c.c_char_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))
_capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


def stream_handle(stream: Any) -> int:
    """Returns the CUstream of a raw handle, or of a stream of CuPy, PyTorch or cuda.core."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    return unsigned(getattr(stream, "ptr", getattr(stream, "cuda_stream", stream)), "stream")


def _on_its_device(producer: Any) -> contextlib.AbstractContextManager[Any]:
    """Makes a PyTorch tensor's GPU the current one, without which PyTorch will not export it."""
    is_cuda_tensor = hasattr(producer, "__torch_function__") and getattr(producer, "is_cuda", False)
    return (
        sys.modules["torch"].cuda.device(producer.device)
        if is_cuda_tensor
        else contextlib.nullcontext()
    )


def _from_dlpack(producer: Any, stream: Any) -> View:
    on_host, on_device, read_only, copied = (1, 3), (2, 13), 1, 2
    device = producer.__dlpack_device__()[0]
    if device not in on_host + on_device:
        raise TypeError("the buffer is neither in host memory nor on a CUDA device")
    # The producer makes this stream wait for its own. PyTorch refuses the per-thread stream.
    handle = 0 if stream is None else stream_handle(stream)
    consumer_stream = handle if handle > _PER_THREAD_STREAM else LEGACY_STREAM
    options = {"stream": consumer_stream} if device in on_device else {}
    with _on_its_device(producer):
        try:
            capsule = producer.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            capsule = producer.__dlpack__(**options)
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    versioned = _VersionedTensor.from_address(pointer) if name == b"dltensor_versioned" else None
    tensor = versioned.tensor if versioned else _Tensor.from_address(pointer)
    if tensor.bits * tensor.lanes % 8:
        raise TypeError("the buffer's elements are not whole bytes")
    shape, itemsize = tuple(tensor.shape[: tensor.ndim]), tensor.bits * tensor.lanes // 8
    strides = (
        tuple(itemsize * it for it in tensor.strides[: tensor.ndim])
        if tensor.strides
        else packed_strides(shape, itemsize)
    )
    kind = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}.get(tensor.code, "opaque")
    dtype = _DLPACK_TYPES.get(tensor.code, f"{kind}{tensor.bits}") + "x" * (tensor.lanes > 1)
    is_read_only = bool(versioned and versioned.flags & (read_only | copied))
    # The view keeps the capsule, since an unconsumed capsule frees its tensor when collected.
    return View(
        (tensor.data or 0) + tensor.byte_offset,
        shape,
        strides,
        itemsize,
        dtype,
        is_read_only,
        options.get("stream"),
        (capsule, producer),
    )


def _describe(buffer: Any, stream: Any) -> View:
    if isinstance(buffer, np.ndarray):
        return _from_interface(buffer.__array_interface__, buffer)
    # The interface has no stream before version 3. PyTorch's is that old, and raises for some
    # tensors.
    is_tensor = hasattr(buffer, "__torch_function__")
    interface = None if is_tensor else getattr(buffer, "__cuda_array_interface__", None)
    if interface and (interface.get("version", 0) >= 3 or not hasattr(buffer, "__dlpack__")):
        return _from_interface(interface, buffer)
    try:
        exported = memoryview(buffer)
    except TypeError:
        if hasattr(buffer, "__dlpack__"):
            view = _from_dlpack(buffer, stream)
            # A capsule from before DLPack 1.0 has no read-only flag.
            is_read_only = view.is_read_only or bool(interface and interface["data"][1])
            return view._replace(is_read_only=is_read_only)
        raise TypeError(
            f"a {type(buffer).__name__} has no buffer, __cuda_array_interface__ or __dlpack__"
        ) from None
    return _describe(np.asarray(exported), stream)


def view_of(buffer: Any, *, is_destination: bool, stream: Any = None) -> View:
    """Describes a buffer for a request that will go on `stream`.

    Raises ValueError if the buffer is a destination and is read-only.
    """
    view = _describe(buffer, stream)
    if is_destination and view.is_read_only:
        raise ValueError("the buffer is read-only")
    return view


def range_of(view: View, size: int | None, buffer_offset: int = 0) -> tuple[int, int]:
    """Returns the address and size of a part of a contiguous buffer. No size means the rest."""
    if not view.is_contiguous:
        raise ValueError("the buffer must be contiguous; the _strided methods take others")
    available = view.nbytes - buffer_offset
    size = available if size is None else size
    if buffer_offset < 0 or not 0 <= size <= available:
        raise ValueError(
            f"{size} bytes at offset {buffer_offset} do not fit in a buffer of {view.nbytes} bytes"
        )
    return view.address + int(buffer_offset), int(size)
