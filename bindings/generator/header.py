"""Parses kvikio.h with libclang, into the data from which the bindings are generated."""

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clang.cindex import CursorKind, Index, TypeKind  # type: ignore[import-untyped]

SCALARS = {
    "char",
    "double",
    "int32_t",
    "int64_t",
    "size_t",
    "uint8_t",
    "uint32_t",
    "uint64_t",
    "void",
}
RUST_TO_C = {
    "i32": "int32_t",
    "u32": "uint32_t",
    "i64": "int64_t",
    "u64": "uint64_t",
    "usize": "size_t",
}


@dataclass(frozen=True)
class Scalar:
    """A C type from SCALARS."""

    name: str


@dataclass(frozen=True)
class Struct:
    """A struct by its name. An opaque struct has no definition in the header, and is a handle."""

    name: str
    is_opaque: bool


@dataclass(frozen=True)
class Pointer:
    """A pointer to data. `is_const` is about the data, and not the pointer."""

    to: "Type"
    is_const: bool


@dataclass(frozen=True)
class Array:
    """An array of fixed length, as a struct's field."""

    of: "Type"
    length: int


@dataclass(frozen=True)
class FunctionPointer:
    """A pointer to a function of any signature."""


Type = Scalar | Struct | Pointer | Array | FunctionPointer
VOID = Scalar("void")
TEXT = Pointer(Scalar("char"), is_const=True)


@dataclass(frozen=True)
class Variable:
    """A function's parameter or a struct's field."""

    name: str
    type: Type


@dataclass(frozen=True)
class Function:
    """The signature of an exported function or of a callback type."""

    name: str
    parameters: list[Variable]
    result: Type


@dataclass(frozen=True)
class Constant:
    """A KVIKIO_ macro, with its value as the header spells it."""

    name: str
    # A string constant has the type None.
    type: Scalar | None
    literal: str


@dataclass
class Api:
    """Everything that kvikio.h declares."""

    constants: list[Constant] = field(default_factory=list)
    handles: list[str] = field(default_factory=list)
    structs: dict[str, list[Variable]] = field(default_factory=dict)
    callbacks: list[Function] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)


def convert(found: Any) -> Type:
    """Turns a libclang type into a Type, looking through typedefs."""
    name = found.spelling.removeprefix("const ")
    if name in SCALARS:
        return Scalar(name)
    if found.kind == TypeKind.ELABORATED:
        return convert(found.get_named_type())
    if found.kind == TypeKind.TYPEDEF:
        return convert(found.get_declaration().underlying_typedef_type)
    if found.kind == TypeKind.RECORD:
        declaration = found.get_declaration()
        return Struct(declaration.spelling, is_opaque=declaration.get_definition() is None)
    if found.kind == TypeKind.CONSTANTARRAY:
        return Array(convert(found.element_type), found.element_count)
    if found.kind == TypeKind.POINTER:
        target = found.get_pointee()
        if target.get_canonical().kind == TypeKind.FUNCTIONPROTO:
            return FunctionPointer()
        return Pointer(convert(target), target.is_const_qualified())
    raise ValueError(f"the bindings have no form for the type {found.spelling}")


def variables(parent: Any, kind: Any) -> list[Variable]:
    children = (child for child in parent.get_children() if child.kind == kind)
    return [Variable(child.spelling, convert(child.type)) for child in children]


def function(cursor: Any, prototype: Any) -> Function:
    parameters = variables(cursor, CursorKind.PARM_DECL)
    return Function(cursor.spelling, parameters, convert(prototype.get_result()))


def constants(header: str, ffi: Path) -> list[Constant]:
    # A macro has no type, and Fortran needs one, so the type comes from the Rust source.
    rust = "".join(path.read_text() for path in ffi.rglob("*.rs"))
    widths = dict(re.findall(r"pub const (KVIKIO_\w+): (\w+)", rust))
    return [
        Constant(
            name,
            None if literal[0] == '"' else Scalar(RUST_TO_C.get(widths.get(name, ""), "int32_t")),
            literal,
        )
        for name, literal in re.findall(r"^#define (KVIKIO_\w+) (.+)$", header, re.MULTILINE)
    ]


def declarations(header: Path) -> list[Any]:
    """Returns libclang's cursors for the header's kvikio_ declarations."""
    # libclang's wheel has no stddef.h of its own.
    builtin = subprocess.check_output(["cc", "-print-file-name=include"], text=True).strip()
    unit = Index.create().parse(header, ["-std=c99", "-isystem", builtin])
    if unit.diagnostics:
        raise ValueError("\n".join(map(str, unit.diagnostics)))
    return [each for each in unit.cursor.get_children() if each.spelling.startswith("kvikio_")]


def in_order_of_use(structs: dict[str, list[Variable]]) -> dict[str, list[Variable]]:
    """Sorts each struct after the structs that it uses, as Python and Julia require."""
    ordered: dict[str, list[Variable]] = {}

    def add(kind: Type) -> None:
        match kind:
            case Pointer(inner) | Array(inner):
                add(inner)
            case Struct(name) if name in structs:
                for member in structs[name]:
                    add(member.type)
                ordered[name] = structs[name]

    for name in structs:
        add(Struct(name, is_opaque=False))
    return ordered


def read(root: Path) -> Api:
    """Parses the header of the checkout at `root`."""
    header = root / "include/kvikio/kvikio.h"
    api = Api(constants(header.read_text(), root / "src/ffi"))
    for cursor in declarations(header):
        if cursor.kind == CursorKind.FUNCTION_DECL:
            api.functions.append(function(cursor, cursor.type))
        elif cursor.kind == CursorKind.STRUCT_DECL and cursor.is_definition():
            api.structs[cursor.spelling] = variables(cursor, CursorKind.FIELD_DECL)
        elif cursor.kind == CursorKind.STRUCT_DECL:
            api.handles.append(cursor.spelling)
        elif convert(cursor.type) == FunctionPointer():
            api.callbacks.append(function(cursor, cursor.underlying_typedef_type.get_pointee()))
    api.structs = in_order_of_use(api.structs)
    return api
