"""Making and describing the tensors of PyTorch, CuPy and NumPy."""

import contextlib
import importlib
import importlib.util
import sys
from typing import Any

import numpy as np

from kvikio._buffers import View, packed_strides, view_of
from kvikio._dtypes import dtype_of


class Allocator:
    """Makes NumPy's arrays. Its subclasses make another framework's tensors, on one device."""

    def __init__(self, device: Any) -> None:
        if str(device) not in ("None", "cpu"):
            raise ValueError(f"NumPy has no device {device!r}")

    def reserve(self, size: int) -> None:
        """Prepares for tensors of `size` bytes in all."""

    def empty(self, shape: tuple[int, ...], type_name: str) -> tuple[Any, int]:
        """Returns a new tensor, and its address."""
        array = np.empty(shape, dtype_of(type_name))
        return array, array.ctypes.data

    def wait(self) -> None:
        """Waits for any work that may still use the memory of the new tensors."""


class TorchAllocator(Allocator):
    def __init__(self, device: Any) -> None:
        self._torch = importlib.import_module("torch")
        self._device = self._torch.device("cpu" if device is None else device)
        if self._device.type not in ("cpu", "cuda"):
            raise ValueError(f"the device {self._device} is neither the CPU nor a CUDA device")

    def reserve(self, size: int) -> None:
        """PyTorch splits the freed block, and so calls the driver once, which stalls running copies."""
        if self._device.type == "cuda":
            with contextlib.suppress(self._torch.cuda.OutOfMemoryError):
                self.empty((size,), "uint8")

    def empty(self, shape: tuple[int, ...], type_name: str) -> tuple[Any, int]:
        tensor = self._torch.empty(
            shape, dtype=getattr(self._torch, type_name), device=self._device
        )
        return tensor, tensor.data_ptr()

    def wait(self) -> None:
        if self._device.type == "cuda":
            self._torch.cuda.current_stream(self._device).synchronize()


class CuPyAllocator(Allocator):
    def __init__(self, device: Any) -> None:
        self._cupy = importlib.import_module("cupy")
        number = str(getattr(device, "id", device)).removeprefix("cuda:")
        if number not in ("None", "cuda") and not number.isdigit():
            raise ValueError(f"CuPy has no device {device!r}")
        self._device = self._cupy.cuda.Device(int(number) if number.isdigit() else None)

    def empty(self, shape: tuple[int, ...], type_name: str) -> tuple[Any, int]:
        with self._device:
            array = self._cupy.empty(shape, dtype_of(type_name))
        return array, array.data.ptr

    def wait(self) -> None:
        with self._device:
            self._cupy.cuda.get_current_stream().synchronize()


_ALLOCATORS = {
    "torch": TorchAllocator,
    "pt": TorchAllocator,
    "cupy": CuPyAllocator,
    "numpy": Allocator,
    "np": Allocator,
}


def allocator_for(framework: str | None, device: Any) -> Allocator:
    """Returns the allocator of a framework, or else of PyTorch or of the one that has the device."""
    if framework is None:
        other = "numpy" if str(device) in ("None", "cpu") else "cupy"
        framework = "torch" if importlib.util.find_spec("torch") else other
    if framework not in _ALLOCATORS:
        raise ValueError(f"the framework {framework!r} is none of {list(_ALLOCATORS)}")
    return _ALLOCATORS[framework](device)


def packed_view(tensor: Any) -> View:
    """Describes a tensor, or a copy of it, that is in C order and that no work is writing to."""
    if hasattr(tensor, "__torch_function__"):
        tensor = tensor.detach().resolve_conj().resolve_neg().contiguous()
        if tensor.device.type not in ("cpu", "cuda"):
            raise ValueError(f"a tensor is on the device {tensor.device}")
        if tensor.is_cuda:
            sys.modules["torch"].cuda.current_stream(tensor.device).synchronize()
        shape, size, name = (
            tuple(tensor.shape),
            tensor.element_size(),
            str(tensor.dtype).removeprefix("torch."),
        )
        return View(
            tensor.data_ptr(), shape, packed_strides(shape, size), size, name, True, None, tensor
        )
    if type(tensor).__module__.partition(".")[0] == "cupy":
        with tensor.device:
            tensor = tensor.astype(tensor.dtype, order="C", copy=False)
            sys.modules["cupy"].cuda.get_current_stream().synchronize()
    else:
        tensor = np.asarray(tensor)
        tensor = tensor.astype(
            tensor.dtype if tensor.dtype.isnative else tensor.dtype.newbyteorder(),
            order="C",
            copy=False,
        )
    return view_of(tensor, is_destination=False)
