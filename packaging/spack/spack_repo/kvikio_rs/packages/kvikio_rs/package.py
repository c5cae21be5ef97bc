import pathlib

from spack.package import (
    EnvironmentModifications,
    conflicts,
    depends_on,
    license,
    requires,
    variant,
    version,
)
from spack_repo.builtin.build_systems.cmake import CMakePackage


class KvikioRs(CMakePackage):
    """Fast file I/O to and from GPU and host memory, with a C ABI and the C++ API of KvikIO."""

    # The source is the clone that holds this file.
    git = pathlib.Path(__file__).resolve().parents[6].as_uri()

    license("Apache-2.0")

    version("main", branch="main")

    variant("shared", default=True, description="Build the shared library too")
    variant("remote", default=True, description="Read and write URLs")
    variant("zarr", default=True, description="Read and write Zarr")
    variant("hdf5", default=True, description="Read and write HDF5 and NetCDF-4")

    requires("platform=linux")
    conflicts("target=ppc64:", msg="The library needs a little-endian machine")

    depends_on("c", type="build")
    depends_on("cmake@3.20:", type="build")
    depends_on("rust@1.89:", type="build")
    depends_on("hdf5@1.10: +shared", type="run", when="+hdf5")

    def cmake_args(self) -> list[str]:
        return [
            self.define("KVIKIO_CARGO", self.spec["rust"].prefix.bin.cargo),
            self.define_from_variant("BUILD_SHARED_LIBS", "shared"),
            self.define_from_variant("KvikIO_REMOTE_SUPPORT", "remote"),
            self.define_from_variant("KvikIO_ZARR_SUPPORT", "zarr"),
            self.define_from_variant("KvikIO_HDF5_SUPPORT", "hdf5"),
        ]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        # The library loads libhdf5 at run time, so it has no run path to it.
        if self.spec.satisfies("+hdf5"):
            env.set("KVIKIO_HDF5_LIBRARY", self.spec["hdf5"].libs[0])
