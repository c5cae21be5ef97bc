"""Prints the licences of the crates that a build with every feature has in it."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
NOTICE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


def built_in(cargo: str) -> Any:
    def ask(*arguments: str) -> str:
        return subprocess.check_output([cargo, *arguments], cwd=ROOT, encoding="utf-8")

    host = re.findall(r"^host: (.+)$", ask("-vV"), re.MULTILINE)[0]
    target = os.environ.get("CARGO_BUILD_TARGET", host)
    tree = ask("tree", "--locked", "--edges", "normal,no-proc-macro", "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()[1:]}
    known = json.loads(
        ask("metadata", "--locked", "--format-version=1", "--filter-platform", target)
    )
    return [it for it in known["packages"] if (it["name"], "v" + it["version"]) in linked]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cargo", default="cargo", help="its path")
    lines = ["Besides Rust's standard library (MIT OR Apache-2.0), these crates are built in:", ""]
    crates_by_text: dict[str, list[str]] = defaultdict(list)
    for crate in built_in(parser.parse_args().cargo):
        name = f"{crate['name']} {crate['version']}"
        lines.append(f"{name}: {crate['license']}; {crate['repository'] or 'on crates.io'}")
        # C libraries that a crate bundles have their own, in folders.
        for path in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if NOTICE.match(path.name) and path.is_file():
                crates_by_text[path.read_text("utf-8", "replace").strip()].append(name)
    lines += ["", "Their licence files follow, even those for an alternative or an unused part."]
    for text, names in crates_by_text.items():
        lines += ["", "=" * 80, f"From {', '.join(dict.fromkeys(names))}:", "", text]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode())


if __name__ == "__main__":
    main()
