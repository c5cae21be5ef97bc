"""The main job: saves compressed steps, and reads them back as an array."""

import numpy as np

import kvikio

saved = np.arange(900_000, dtype="f4").reshape(3, -1) % 1000
with kvikio.open_series("from_python.zarr", "w") as series:
    series.add_field("u", saved.shape[1], saved.dtype, compression="zstd")
    for step, field in enumerate(saved):
        series.put("u", field)
        series.end_step(step)
assert (kvikio.open_array("from_python.zarr", "u")[...] == saved).all()
