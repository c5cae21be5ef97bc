"""Generates the declarations of the Julia module KvikIO.Raw."""

from collections.abc import Iterator

from header import TEXT, Api, Array, FunctionPointer, Pointer, Scalar, Struct, Type

SCALARS = {
    "char": "UInt8",
    "double": "Float64",
    "int32_t": "Int32",
    "int64_t": "Int64",
    "size_t": "Csize_t",
    "uint8_t": "UInt8",
    "uint32_t": "UInt32",
    "uint64_t": "UInt64",
    "void": "Cvoid",
}
KEYWORDS = {"begin", "end", "function", "global", "local", "module"}

PREAMBLE = """\
# The whole C API, which kvikio.h documents. Generated from it by `make bindings`.
# SPDX-License-Identifier: Apache-2.0
"""


def spell(of: Type) -> str:
    """Returns the Julia type of a C type."""
    match of:
        case Scalar(name):
            return SCALARS[name]
        case Struct(name):
            return name
        case Array(element, length):
            return f"NTuple{{{length},{spell(element)}}}"
        case FunctionPointer():
            return "Ptr{Cvoid}"
        case Pointer(target):
            return "Cstring" if of == TEXT else f"Ptr{{{spell(target)}}}"


def zero(of: Type) -> str:
    match of:
        case Scalar():
            return "0"
        case Struct(name):
            return f"{name}()"
        case Array(element, length):
            return f"ntuple(_ -> {zero(element)}, Val({length}))"
        case _:
            return "C_NULL"


def identifier(name: str) -> str:
    return name + "_" if name in KEYWORDS else name


def lines(api: Api) -> Iterator[str]:
    yield PREAMBLE
    for constant in api.constants:
        value = f"{spell(constant.type)}({constant.literal})" if constant.type else constant.literal
        yield f"const {constant.name} = {value}"
    yield ""
    yield from (f"abstract type {name} end" for name in api.handles)
    for name, members in api.structs.items():
        yield f"\nBase.@kwdef struct {name}"
        for member in members:
            default = f"sizeof({name})" if member.name == "struct_size" else zero(member.type)
            yield f"    {identifier(member.name)}::{spell(member.type)} = {default}"
        yield "end"
    yield ""
    for it in api.functions:
        parameters = (f"{identifier(each.name)}::{spell(each.type)}" for each in it.parameters)
        yield f"@bind {it.name}({', '.join(parameters)})::{spell(it.result)}"
    yield ""


def generate(api: Api) -> str:
    """Returns the text of declarations.jl."""
    return "\n".join(lines(api))
