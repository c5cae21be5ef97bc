"""Generates the Python module kvikio.raw."""

from collections.abc import Iterator

from header import TEXT, VOID, Api, Array, FunctionPointer, Pointer, Scalar, Struct, Type

PREAMBLE = '''\
"""The whole C API, which kvikio.h documents. Generated from it by `make bindings`."""

# SPDX-License-Identifier: Apache-2.0
import ctypes as c

from kvikio._library import Sized, bind
'''


def spell(of: Type) -> str:
    """Returns the ctypes expression for a C type."""
    match of:
        case Scalar(name):
            return (
                "None"
                if of == VOID
                else f"c.c_{name.replace('size_t', 'size_t_t').removesuffix('_t')}"
            )
        case Struct(name):
            return name
        case Array(element, length):
            return f"{spell(element)} * {length}"
        case FunctionPointer() | Pointer(Scalar("void") | Struct(is_opaque=True)):
            return "c.c_void_p"
        case Pointer(target):
            return "c.c_char_p" if of == TEXT else f"c.POINTER({spell(target)})"


def lines(api: Api) -> Iterator[str]:
    yield PREAMBLE
    yield from (f"{constant.name} = {constant.literal}" for constant in api.constants)
    for name, members in api.structs.items():
        base = "Sized" if members[0].name == "struct_size" else "c.Structure"
        yield f"\n\nclass {name}({base}):\n    _fields_ = ("
        yield from (f'        ("{member.name}", {spell(member.type)}),' for member in members)
        yield "    )"
    yield "\n"
    for it in api.functions:
        types = ", ".join(map(spell, [it.result, *(each.type for each in it.parameters)]))
        yield f'{it.name} = bind("{it.name}", {types})'
    yield ""


def generate(api: Api) -> str:
    """Returns the text of raw.py."""
    return "\n".join(lines(api))
