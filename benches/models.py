"""Loads a cached 8 GB model into PyTorch tensors, beside other loaders. Usage: models.py FOLDER [LOADER...]

Each loader runs in a process of its own, which has started CUDA. Its first load is timed apart from
the median of five more. Each peer runs in several ways, of which the best counts.
"""

import glob
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

INDEX = "model.safetensors.index.json"
SHARDS = 3


def shapes() -> dict[str, tuple[int, ...]]:
    """Returns the tensors of a transformer with 36 layers and 4 billion parameters."""
    width, inner = 2560, 9728
    layer = {
        "q": (4096, width), "k": (1024, width), "v": (1024, width), "o": (width, 4096),
        "gate": (inner, width), "up": (inner, width), "down": (width, inner),
        "input_norm": (width,), "output_norm": (width,), "q_norm": (128,), "k_norm": (128,),
    }  # fmt: skip
    layers = {f"layers.{at}.{name}": shape for at in range(36) for name, shape in layer.items()}
    return {"embedding": (151936, width), **layers, "norm": (width,)}


def checksum(tensors: dict[str, Any]) -> int:
    return sum(
        (at + 1) * int(tensors[name].view(torch.int16).sum()) for at, name in enumerate(shapes())
    )


def write_model() -> int:
    """Writes the shards with safetensors itself, and returns their checksum."""
    tensors = {
        name: torch.randn(shape, dtype=torch.bfloat16, device="cuda")
        for name, shape in shapes().items()
    }
    files = {
        name: f"model-{at * SHARDS // len(tensors)}.safetensors" for at, name in enumerate(tensors)
    }
    for file in set(files.values()):
        shard = {name: tensor for name, tensor in tensors.items() if files[name] == file}
        importlib.import_module("safetensors.torch").save_file(shard, file)
    with open(INDEX, "w") as index:
        json.dump({"weight_map": files}, index)
    os.sync()
    return checksum(tensors)


def with_kvikio(module: Any, _: list[str]) -> Any:
    return module.load_file(INDEX, "cuda:0")


def with_safetensors(module: Any, files: list[str], **options: Any) -> Any:
    return {
        name: it
        for file in files
        for name, it in module.load_file(file, "cuda:0", **options).items()
    }


def with_instanttensor(module: Any, files: list[str], backend: str, **options: Any) -> Any:
    with module.safe_open(
        files, "pt", 0, backend=getattr(module.Backend, backend), **options
    ) as model:
        return dict(model.tensors())


def with_fastsafetensors(module: Any, files: list[str], **options: Any) -> Any:
    """Its tensors are views of one buffer for each file, which is kept with them."""
    # By default it would bypass the page cache.
    os.environ["FASTSAFETENSORS_ODIRECT"] = "0"
    loader = module.SafeTensorsFileLoader(None, "cuda:0", nogds=True, **options)
    loader.add_filenames({0: files})
    buffers = loader.copy_files_to_device(max_copy_block_size=128 << 20)
    tensors = {name: buffers.get_tensor(name) for name in loader.get_keys()}
    return tensors | {"close": lambda: (buffers.close(), loader.close())}


LOADERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "kvikio": ("kvikio.safetensors", with_kvikio),
    "safetensors": ("safetensors.torch", with_safetensors),
    "safetensors, pread": ("safetensors.torch", partial(with_safetensors, backend="pread")),
    "InstantTensor, MMAP": ("instanttensor", partial(with_instanttensor, backend="MMAP")),
    "InstantTensor, MMAP, 16 threads": (
        "instanttensor",
        partial(with_instanttensor, backend="MMAP", concurrency=16, chunk_size=2 << 20),
    ),
    "InstantTensor, AIO_BUFFERED": (
        "instanttensor",
        partial(with_instanttensor, backend="AIO_BUFFERED"),
    ),
    "InstantTensor, URING_BUFFERED": (
        "instanttensor",
        partial(with_instanttensor, backend="URING_BUFFERED"),
    ),
    "fastsafetensors": ("fastsafetensors", with_fastsafetensors),
    "fastsafetensors, larger buffer": (
        "fastsafetensors",
        partial(with_fastsafetensors, bbuf_size_kb=64 << 10),
    ),
}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def measure(name: str, expected: int) -> None:
    """Prints one loader's rates, and their shares of the link's."""
    module, load = LOADERS[name]
    files = sorted(glob.glob("*.safetensors"))
    work, size = (
        partial(load, importlib.import_module(module), files),
        sum(map(os.path.getsize, files)),
    )
    torch.zeros(1, device="cuda").cpu()
    times = []
    for run in range(6):
        taken, tensors = timed(work)
        times.append(taken)
        assert run not in (0, 5) or checksum(tensors) == expected
        tensors.pop("close", lambda: None)()
        del tensors
    pinned, target = (
        torch.empty(1 << 30, dtype=torch.uint8, pin_memory=True),
        torch.empty(1 << 30, dtype=torch.uint8, device="cuda"),
    )
    link = (1 << 30) / statistics.median(timed(partial(target.copy_, pinned))[0] for _ in range(7))
    first, later = size / times[0], size / statistics.median(times[1:])
    print(
        f"{name}: {later / 1e9:.1f} GB/s, {later / link:.2f} of the link; at first {first / 1e9:.1f} GB/s, {first / link:.2f}"
    )


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        measure(sys.argv[2], int(sys.argv[3]))
        sys.exit()
    script = os.path.abspath(__file__)
    with tempfile.TemporaryDirectory(dir=os.path.abspath(sys.argv[1])) as folder:
        os.chdir(folder)
        expected = write_model()
        torch.cuda.empty_cache()
        for name in sys.argv[2:] or LOADERS:
            run = subprocess.run(
                [sys.executable, script, "--measure", name, str(expected)],
                capture_output=True,
                text=True,
                check=False,
            )
            print(
                run.stdout.strip() or f"{name} did not run: {run.stderr.strip().splitlines()[-1]}",
                flush=True,
            )
