"""`kvikio.safetensors` for PyTorch."""

import functools

from kvikio import safetensors

load_file = functools.partial(safetensors.load_file, framework="torch")
save_file = safetensors.save_file
