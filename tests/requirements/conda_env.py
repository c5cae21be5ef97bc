"""Installs packages from conda-forge, and from any MORE_CHANNEL. Usage: FOLDER SPEC...

They are for this machine, unless CONDA_SUBDIR names another kind.
"""

import asyncio
import os
import sys

import rattler


async def install(folder, *specs):
    machine = rattler.VirtualPackage.detect()
    channels = [*os.environ.get("MORE_CHANNEL", "").split(), "conda-forge"]
    platform = os.environ.get("CONDA_SUBDIR") or rattler.Platform.current()
    platforms = [platform, "noarch"]
    packages = await rattler.solve(channels, specs, platforms=platforms, virtual_packages=machine)
    await rattler.install(packages, folder, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
# rattler's threads may call into Python while it shuts down, which aborts the process.
os._exit(0)
