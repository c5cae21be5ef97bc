"""Calls each export with one argument, or one field of it, NULL or out of range.

Each call has a forked process of its own, so this one must not start CUDA.
"""

import ctypes as c
import faulthandler
import os
import re
import sys
import tempfile
import traceback
from pathlib import Path

from valid_arguments import ValidArguments

from kvikio import raw

BASELINE = Path(__file__).parents[1] / "abi/baseline.txt"
EXTREMES = {
    c.c_int32: [-(2**31), 2**31 - 1],
    c.c_double: [float("nan")],
    c.c_uint32: [2**32 - 1],
    c.c_int64: [-(2**63), 2**63 - 1],
    c.c_uint64: [2**63, 2**64 - 1],
}

# The first would empty the machine's page cache, and the second needs GDS.
WITHOUT_A_VALID_CALL = {"page_cache_drop_all", "cufile_check_gds"}

# These arguments may be NULL or of any size. All others must be refused.
ALLOWED = re.compile(
    r"""
    \w+\ (context|(file_)?options|stream|user|done|timeout_ns)
    | \w+_(free|close|detach|abort)\ \w+
    | \w+\ (file_)?options\ (
        context|remote|stream|pool|user|name|preamble|accumulator|compiler_arguments|host_function
        |architecture|file_name|arguments|instances|headers|on_start|on_finish|region|server
        |user_name|credentials|refresh|task_size|gds_threshold|limit|priority|allowed_endpoints|size)
    | \w+\ spec\ (chunk_shape|shard_shape|fill_value|dimension_names|attributes|type_description)
    | series_open\ options\ (keep_last|timeout_ns|(time_)?attributes)
    | series_add_field\ spec\ (start|count|halo|buffer_shape)
    | \w+\ layout(\ (start|count|step|memory_stride|indices))? | series_(get|start_put)\ size
    | \w+_update_attributes\ (name|attributes)
    | \w+\ selection(\ (start|count|step|memory_stride|indices))?
    | \w+_many\ items\ (size|selection)
    | array_p?(read|write)\ size | array_block(_count)?\ block_shape
    | (array_create|group_create|group_list)\ name | group_(create|save)\ attributes
    | group_member\ (name|kind)
    | (context_get_text|summary_format|future_collect_items)\ (capacity|length)
    | (counter|setting|cufile_property)_name\ index | status_name\ status
    | context_set_allocator\ allocator(\ user)? | pool_set_limit\ limit | pool_trim\ keep
    | device_select_by_rank\ device | graph_instantiate\ executable
    | file_map\ address | file_route\ reason | page_cache_(drop|query)\ (offset|size|cached|total)
    | kernel_compile\ (architecture|arguments\ data)
    | kernel_create_elementwise\ inputs | kernel_create_reduction\ (map|post)
    | memory_(get_info|kind)\ pointer | module_(global|image)\ size
    # Without GDS these do nothing, and cuFile judges a property's value.
    | cufile_(de)?register_buffer\ \w+ | cufile_set_property\ value
    """,
    re.VERBOSE,
)


def exports():
    for name, listed in re.findall(
        r"^function kvikio_(\w+) \((.*?)\)", BASELINE.read_text(), re.MULTILINE
    ):
        yield name, re.findall(r"\w+", listed)


def is_struct(kind):
    return issubclass(kind, c._Pointer) and issubclass(kind._type_, c.Structure)


def bad_values(kind):
    return [] if issubclass(kind, c.Array) else EXTREMES.get(kind, [None])


def mistakes(name, parameters):
    """Yields each bad argument as a parameter, a field of it or None, and a value."""
    for parameter, kind in zip(parameters, getattr(raw, f"kvikio_{name}").argtypes, strict=True):
        yield from ((parameter, None, value) for value in bad_values(kind))
        if is_struct(kind) and kind._type_ is not raw.kvikio_summary:
            for field, of_field in kind._type_._fields_[: 1 if parameter == "out" else None]:
                values = bad_values(of_field) + ([0, 8] if field == "struct_size" else [])
                yield from ((parameter, field, value) for value in values)


def attempt(name, parameters, mistake):
    """Returns whether the call was accepted."""
    function, valid = getattr(raw, f"kvikio_{name}"), ValidArguments(name)
    arguments = dict(zip(parameters, map(valid.get, parameters, function.argtypes), strict=True))
    if mistake:
        parameter, field, value = mistake
        if field:
            setattr(arguments[parameter], field, value)
        else:
            arguments[parameter] = value
    result = function(*arguments.values())
    if function.restype is not c.c_int32 or name.startswith("last_error"):
        return True
    if result == raw.KVIKIO_OK and re.search("_pread|_pwrite|_batch", name):
        result = raw.kvikio_future_wait(arguments["out"], None)
    if result in (raw.KVIKIO_OK, raw.KVIKIO_NOT_READY):
        return True
    message = raw.kvikio_last_error()
    assert mistake and message and result != raw.KVIKIO_ERROR_INTERNAL, message
    out = arguments.get("out")
    if (
        mistake[0] != "out"
        and isinstance(out, c.c_void_p)
        and not re.search("_pr|_pw|_batch", name)
    ):
        assert out.value is None
    assert Path("data").read_bytes() == ValidArguments.DATA or "write" in name or "open" in name
    return False


def in_a_child(*arguments):
    """Returns the result of `attempt` in a child, or None after a crash, a hang or a failed check."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        if (child := os.fork()) == 0:
            try:
                faulthandler.dump_traceback_later(30, exit=True)
                os.chdir(folder)
                os._exit(10 + attempt(*arguments))
            except Exception:  # noqa: BLE001
                traceback.print_exc()
                os._exit(1)
        return {10: False, 11: True}.get(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def main():
    faults, calls = [], 0
    for name, parameters in exports():
        if name not in WITHOUT_A_VALID_CALL and not in_a_child(name, parameters, None):
            faults.append(f"{name} fails with valid arguments")
            continue
        for mistake in mistakes(name, parameters):
            calls += 1
            where = " ".join(filter(None, [name, *mistake[:2]]))
            match in_a_child(name, parameters, mistake):
                case None:
                    faults.append(f"{where} = {mistake[2]} goes wrong")
                case True if not ALLOWED.fullmatch(where):
                    faults.append(f"{where} = {mistake[2]} is accepted")
    print(f"{calls} bad calls", *faults, sep="\n")
    sys.exit(bool(faults) or calls < 1000)


main()
