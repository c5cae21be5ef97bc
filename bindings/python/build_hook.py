"""Builds the library with cargo, for any CARGO_BUILD_TARGET, and puts it into the wheel."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildLibrary(BuildHookInterface[Any]):
    """The hatchling hook that runs cargo before the wheel is packed."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        cargo = shutil.which(os.environ.get("CARGO", "cargo")) or shutil.which(
            Path.home() / ".cargo/bin/cargo"
        )
        if cargo is None:
            raise RuntimeError("Building kvikio-rs needs Rust's cargo: see https://rustup.rs")
        target = Path(self.root, os.environ.get("CARGO_TARGET_DIR", "target"))
        command = [cargo, "build", "--release", "--locked", "--lib", "--target-dir", str(target)]
        subprocess.run(command, cwd=self.root, check=True)
        triple = os.environ.get("CARGO_BUILD_TARGET", "")
        library = target / triple / "release/libkvikio.so"
        if version == "editable":
            shutil.copy(library, Path(self.root, "bindings/python/kvikio"))
        else:
            build_data["force_include"][str(library)] = "kvikio/libkvikio.so"
            licences = library.with_name("third-party-licences.txt")
            gather = [sys.executable, "cmake/gather_licences.py", "--cargo", cargo]
            licences.write_bytes(subprocess.check_output(gather, cwd=self.root))
            build_data["extra_metadata"][str(licences)] = licences.name
        # The package calls the library through ctypes, so one wheel serves every Python.
        build_data["tag"] = f"py3-none-linux_{triple.partition('-')[0] or platform.machine()}"
        build_data["pure_python"] = False
