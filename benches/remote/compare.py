"""Remote reads from nginx on loopback, beside NVIDIA's libkvikio. Usage: compare.py PROGRAMS [ROW...]"""

import array
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

MIB = 1 << 20
GIB = 1 << 30
PROGRAMS = Path(sys.argv[1]).resolve()
ECHO_MODULE = os.environ.get("ECHO_MODULE", "/usr/lib/nginx/modules/ngx_http_echo_module.so")


@dataclass
class Reader:
    """One build of reader.cpp, with the KVIKIO_ variables that it runs under."""

    name: str
    program: str
    settings: dict[str, int | str] = field(default_factory=dict)

    def run(self, url: str, size: int, way: str, rounds: int) -> tuple[float, int]:
        """Returns the median seconds, and the MiB of memory that the library added."""
        own = {name: value for name, value in os.environ.items() if not name.startswith("KVIKIO_")}
        own |= {f"KVIKIO_{name}": str(value) for name, value in self.settings.items()}
        command = [str(PROGRAMS / self.program), url, str(size), way, str(rounds)]
        seconds, added = subprocess.check_output(command, env=own | {"no_proxy": "*"}).split()
        return float(seconds), int(added)


OURS = Reader("ours", "remote_with_ours")
SHIPPED = Reader("as shipped", "remote_with_peer")


def tunings(threads: list[int], requests: list[int], task_sizes: list[int]) -> Iterator[Reader]:
    for size in task_sizes:
        suffix = f", {size // MIB} MiB" if len(task_sizes) > 1 else ""
        for count in threads:
            pool: dict[str, int | str] = {"NTHREADS": count, "TASK_SIZE": size}
            yield Reader(f"{count} threads{suffix}", SHIPPED.program, pool)
        for count in requests:
            for reactors in 1, 2:
                polling: dict[str, int | str] = {
                    "REMOTE_IO_BACKEND": "MULTI_POLL",
                    "REMOTE_IO_MAX_CONCURRENT_REQUESTS": count,
                    "REMOTE_IO_NUM_REACTORS": reactors,
                    "TASK_SIZE": size,
                }
                name = f"`MULTI_POLL`, {reactors} reactors, {count} requests{suffix}"
                yield Reader(name, SHIPPED.program, polling)


@contextmanager
def reserved_port() -> Iterator[int]:
    """Yields a free port on loopback.

    The port is bound, so the kernel hands it to nobody else, but is not listening, so a server can
    take it.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextmanager
def nginx(folder: Path, port: int) -> Iterator[str]:
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    (folder / "nginx.conf").write_text(f"""
        load_module {ECHO_MODULE};
        daemon off; pid nginx.pid; worker_processes auto; events {{ worker_connections 8192; }}
        http {{
          access_log off; sendfile on; keepalive_requests 1000000; root .;
          {" ".join(f"{kind}_temp_path temporary;" for kind in kinds)}
          server {{
            listen 127.0.0.1:{port} backlog=4096;
            location /slow {{ echo_sleep 0.03; echo_exec /data; }}
          }}
        }}""")
    command = ["/usr/sbin/nginx", "-e", "stderr", "-c", "nginx.conf", "-p", str(folder)]
    with subprocess.Popen(command) as server:
        try:
            time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def row(work: str, url: str, way: str, grid: Iterator[Reader]) -> None:
    finalists = sorted(grid, key=lambda reader: reader.run(url, GIB, way, 3))[:3]
    # With a delay, libkvikio as shipped is too slow for more than one read.
    is_delayed = "slow" in url
    finalists += [] if is_delayed else [SHIPPED]
    readers = [OURS, *finalists]
    turns = [[reader.run(url, GIB, way, 5)[0] for reader in readers] for _ in range(5)]
    ours, *others = (statistics.median(times) for times in zip(*turns, strict=True))
    best, name = min(zip(others, (reader.name for reader in finalists), strict=True))
    shipped = SHIPPED.run(url, GIB, way, 1)[0] if is_delayed else others[-1]
    cells = [f"{1000 * seconds:.0f} ms" for seconds in (ours, shipped, best)]
    cells[2] += f" ({name})"
    print(
        f"| {work} | {' | '.join(cells)} | {shipped / ours:.2f} | {best / ours:.2f} |", flush=True
    )
    if way == "batch":
        print(f"| The same, as a loop | {1000 * OURS.run(url, GIB, 'loop', 5)[0]:.0f} ms |")


def main() -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    rows = sys.argv[2:] or ["plain", "slow", "scattered", "memory"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        with (folder / "data").open("wb") as data:
            for start in range(0, 2560 * MIB if "memory" in rows else GIB, 64 * MIB):
                array.array("Q", range(start, start + 64 * MIB, 8)).tofile(data)
            os.fsync(data.fileno())
        with reserved_port() as port, nginx(folder, port) as root:
            sizes = [4 * MIB, 16 * MIB, 64 * MIB]
            if "plain" in rows:
                row("1 GiB", f"{root}/data", "whole", tunings([1, 2, 4, 16], [4, 256], sizes))
            if "slow" in rows:
                grid = tunings([16, 64], [16, 256], sizes)
                row("1 GiB, 30 ms a request", f"{root}/slow", "whole", grid)
            if "scattered" in rows:
                grid = tunings([256, 512, 1024], [256, 512, 1024, 0], [4 * MIB])
                row("2,000 scattered 16 KiB ranges, 30 ms a request", f"{root}/slow", "batch", grid)
            if "memory" in rows:
                for size in 256 * MIB, 2560 * MIB:
                    added = OURS.run(f"{root}/slow", size, "whole", 1)[1]
                    print(f"Reading {size // MIB} MiB adds {added} MiB.")


if __name__ == "__main__":
    main()
