"""`kvikio.safetensors` for NumPy."""

import functools
from collections.abc import Mapping
from typing import Any

from kvikio import safetensors
from kvikio._library import PathLike

load_file = functools.partial(safetensors.load_file, framework="numpy")


def save_file(
    tensor_dict: Mapping[str, Any], filename: PathLike, metadata: Mapping[str, str] | None = None
) -> None:
    """Does what `kvikio.safetensors.save_file` does. safetensors has another name for the tensors."""
    safetensors.save_file(tensor_dict, filename, metadata)
