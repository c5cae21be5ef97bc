"""Fails if kvikio.h changes a line of tests/abi/baseline.txt, or has one that the file lacks."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clang.cindex import CursorKind  # type: ignore[import-untyped]

import header

ROOT = Path(__file__).resolve().parents[2]
BASELINE = ROOT / "tests/abi/baseline.txt"


def struct_facts(struct: Any) -> Iterator[str]:
    fields = list(struct.type.get_fields())
    for field in fields:
        offset = field.get_field_offsetof() // 8
        yield f"field {struct.spelling}.{field.spelling} at {offset}: {field.type.spelling}"
    if fields[0].spelling != "struct_size":
        yield f"size {struct.spelling} {struct.type.get_size()}"


def facts(path: Path) -> Iterator[str]:
    """Yields a line for each constant, function, type and field on which programs can depend."""
    for name, value in re.findall(r"^#define (KVIKIO_\w+) (.+)$", path.read_text(), re.MULTILINE):
        if not name.startswith("KVIKIO_RS_VERSION"):
            yield f"constant {name} {value}"
    for cursor in header.declarations(path):
        if cursor.kind == CursorKind.FUNCTION_DECL:
            # Fortran's callers may name the parameters.
            names = ", ".join(parameter.spelling for parameter in cursor.get_arguments())
            yield f"function {cursor.spelling} ({names}): {cursor.type.spelling}"
        elif cursor.kind == CursorKind.TYPEDEF_DECL:
            yield f"type {cursor.spelling}: {cursor.underlying_typedef_type.spelling}"
        elif cursor.is_definition():
            yield from struct_facts(cursor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("header", type=Path, nargs="?", default=ROOT / "include/kvikio/kvikio.h")
    parser.add_argument("--add", action="store_true", help="add what is new to the baseline")
    arguments = parser.parse_args()
    promised, present = set(BASELINE.read_text().splitlines()), set(facts(arguments.header))
    if broken := sorted(promised - present):
        sys.exit("\n".join(["These promises are broken:", *broken]))
    if arguments.add:
        BASELINE.write_text("".join(f"{fact}\n" for fact in sorted(present)))
    elif new := sorted(present - promised):
        sys.exit("\n".join(["These are new, and `make bindings` promises them for good:", *new]))


if __name__ == "__main__":
    main()
