"""What KvikIO's wheel declares, and what the docs show."""

import ast
import importlib
import inspect
import pathlib
import re
import runpy

import kvikio

ROOT = pathlib.Path(__file__).parents[2]
PEER = ROOT / "build/make/wheels/kvikio"
MODULES = [
    "buffer",
    "cufile",
    "cufile_driver",
    "defaults",
    "mmap",
    "numpy",
    "remote_file",
    "statistics",
    "stream",
    "utils",
]


def differences(declared, ours):
    for node in declared.body:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef) or (
            node.name.startswith("_") and node.name != "__init__"
        ):
            continue
        found = inspect.getattr_static(ours, node.name, None)
        if found is None:
            yield node.name
        elif isinstance(node, ast.ClassDef):
            yield from (f"{node.name}.{name}" for name in differences(node, found))
        elif (
            callable(function := getattr(found, "__func__", found))
            and not node.args.posonlyargs
            and node.name != "set"
        ):
            names = [argument.arg for argument in node.args.args]
            if list(inspect.signature(function).parameters)[: len(names)] != names:
                yield node.name


def test_each_public_name_of_kvikio_is_here_with_its_parameters():
    missing = {
        name
        for module in MODULES
        for name in differences(
            ast.parse((PEER / f"{module}.py").read_text()),
            importlib.import_module(f"kvikio.{module}"),
        )
    }
    # Programs get these from other calls, and never make or name them.
    assert missing == {
        "IOFuture.__init__",
        "IOFutureStream.__init__",
        "RemoteFile.__init__",
        "FileLike",
    }
    exported = re.findall(r'^    "(\w+)",$', (PEER / "__init__.py").read_text(), re.MULTILINE)
    assert {name for name in exported if not hasattr(kvikio, name)} == {"nsys_plugin_search_dir"}


def test_the_examples_in_the_docs():
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    text = "".join(page.read_text() for page in pages)
    examples = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert examples
    for example in examples:
        pathlib.Path("example.py").write_text(example)
        runpy.run_path("example.py")
