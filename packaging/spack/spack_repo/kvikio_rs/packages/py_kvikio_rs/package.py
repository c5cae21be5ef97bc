import pathlib

from spack.package import depends_on, license, requires, version
from spack_repo.builtin.build_systems.python import PythonPackage


class PyKvikioRs(PythonPackage):
    """Fast file I/O to and from GPU and host memory, with the Python API of KvikIO."""

    # The source is the clone that holds this file.
    git = pathlib.Path(__file__).resolve().parents[6].as_uri()

    license("Apache-2.0")

    version("main", branch="main")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("rust@1.89:", type="build")
    depends_on("py-hatchling@1.26:", type="build")
    depends_on("python@3.11:", type=("build", "run"))
    depends_on("py-numpy@1.24:", type=("build", "run"))
