"""Writes the raw layers of the bindings from kvikio.h."""

import argparse
import sys
from pathlib import Path

import fortran
import header
import julia
import python

ROOT = Path(__file__).resolve().parents[2]
OUTPUTS = {
    ROOT / "bindings/fortran/kvikio_raw.f90": fortran.generate,
    ROOT / "bindings/julia/src/declarations.jl": julia.generate,
    ROOT / "bindings/python/kvikio/raw.py": python.generate,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if one is out of date")
    only_check = parser.parse_args().check
    api = header.read(ROOT)
    for path, generate in OUTPUTS.items():
        if not only_check:
            path.write_text(generate(api))
        elif path.read_text() != generate(api):
            sys.exit(f"{path} is out of date: run `make bindings`")


if __name__ == "__main__":
    main()
