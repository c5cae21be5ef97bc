"""`kvikio.safetensors` for CuPy."""

import functools

from kvikio import safetensors

load_file = functools.partial(safetensors.load_file, framework="cupy")
save_file = safetensors.save_file
