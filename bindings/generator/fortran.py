"""Generates the Fortran module kvikio_raw."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from header import (
    VOID,
    Api,
    Array,
    Function,
    FunctionPointer,
    Pointer,
    Scalar,
    Struct,
    Type,
    Variable,
)

# Each C scalar has its Fortran type, and its zero value in Fortran.
SCALARS = {
    "char": ("character(kind=c_char)", "c_null_char"),
    "double": ("real(c_double)", "0"),
    "int32_t": ("integer(c_int32_t)", "0"),
    "int64_t": ("integer(c_int64_t)", "0"),
    "size_t": ("integer(c_size_t)", "0"),
    "uint8_t": ("integer(c_int8_t)", "0"),
    "uint32_t": ("integer(c_int32_t)", "0"),
    "uint64_t": ("integer(c_int64_t)", "0"),
}
C_SIZES = {"char": 1, "uint8_t": 1, "int32_t": 4, "uint32_t": 4}

PREAMBLE = """\
! The whole C API, which kvikio.h documents. Generated from it by `make bindings`.
! SPDX-License-Identifier: Apache-2.0
module kvikio_raw
  use, intrinsic :: iso_c_binding
  implicit none
  private
"""


def declare(of: Type) -> tuple[str, str]:
    """Returns a type's Fortran declaration and its zero value."""
    match of:
        case Scalar(name):
            return SCALARS[name]
        case Struct(name):
            return f"type({name})", f"{name}()"
        case Array(element):
            return declare(element)
        case FunctionPointer():
            return "type(c_funptr)", "c_null_funptr"
        case Pointer():
            return "type(c_ptr)", "c_null_ptr"


def layout(api: Api, of: Type) -> tuple[int, int]:
    """Returns a type's size and alignment in C. c_sizeof cannot be used within the type itself."""
    match of:
        case Scalar(name) if name in C_SIZES:
            return C_SIZES[name], C_SIZES[name]
        case Array(element, length):
            size, alignment = layout(api, element)
            return size * length, alignment
        case Struct(name):
            end, widest = 0, 1
            for member in api.structs[name]:
                size, alignment = layout(api, member.type)
                end += -end % alignment + size
                widest = max(widest, alignment)
            return end + -end % widest, widest
        case _:
            return 8, 8


def struct(api: Api, name: str) -> Iterator[str]:
    yield f"  type, bind(c), public :: {name}"
    for member in api.structs[name]:
        declaration, default = declare(member.type)
        if member.name == "struct_size":
            default = str(layout(api, Struct(name, is_opaque=False))[0])
        shape = f"({member.type.length})" if isinstance(member.type, Array) else ""
        yield f"    {declaration} :: {member.name}{shape} = {default}"
    yield "  end type\n"


def is_list(parameter: Variable, of: Function) -> bool:
    """Guesses whether a pointer parameter is a list, which its C type does not show.

    In kvikio.h, a list has a plural name, and its function has a parameter for the length.
    """
    if parameter.name in ("shape", "block_shape", "start", "count"):
        # These have an entry for each of an array's dimensions.
        return True
    has_length = any(it.name in ("count", "rank", "capacity", "length") for it in of.parameters)
    return has_length and parameter.name.endswith("s") and not parameter.name.endswith("options")


def dummy_argument(parameter: Variable, of: Function, may_be_null: bool) -> str:
    match parameter.type:
        case Pointer(Scalar("void") | Struct(is_opaque=True)):
            return f"type(c_ptr), value :: {parameter.name}"
        case Pointer(target, is_const):
            intent = ", intent(in)" if is_const else ", intent(inout)"
            optional = ", optional" if may_be_null else ""
            shape = "(*)" if target == Scalar("char") or is_list(parameter, of) else ""
            return f"{declare(target)[0]}{intent}{optional} :: {parameter.name}{shape}"
        case other:
            return f"{declare(other)[0]}, value :: {parameter.name}"


def procedure(of: Function, is_callback: bool) -> Iterator[str]:
    kind = "subroutine" if of.result == VOID else "function"
    heading = f"{kind} {of.name}({', '.join(it.name for it in of.parameters)}) bind(c)"
    yield " &\n".join(
        textwrap.wrap(heading, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
    )
    yield "      import"
    for parameter in of.parameters:
        yield f"      {dummy_argument(parameter, of, may_be_null=not is_callback)}"
    if of.result != VOID:
        yield f"      {declare(of.result)[0]} :: {of.name}"
    yield f"    end {kind}"


def lines(api: Api) -> Iterator[str]:
    yield PREAMBLE
    for constant in api.constants:
        declaration = declare(constant.type)[0] if constant.type else "character(len=*)"
        yield f"  {declaration}, parameter, public :: {constant.name} = {constant.literal}"
    yield ""
    for name in api.structs:
        yield from struct(api, name)
    for heading, group in ("abstract interface", api.callbacks), ("interface", api.functions):
        yield from (f"  public :: {it.name}" for it in group)
        yield f"\n  {heading}"
        for it in group:
            yield from procedure(it, is_callback=group is api.callbacks)
        yield "  end interface\n"
    yield "end module\n"


def generate(api: Api) -> str:
    """Returns the text of kvikio_raw.f90. Raises ValueError if two names differ only in case."""
    names = [it.name for it in api.constants] + [it.name for it in api.callbacks + api.functions]
    uses = Counter(name.lower() for name in [*names, *api.structs, *api.handles])
    if clashes := [name for name, count in uses.items() if count > 1]:
        raise ValueError(f"Fortran ignores case, so these C names clash: {', '.join(clashes)}")
    return "\n".join(lines(api))
