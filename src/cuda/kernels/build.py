"""Compiles the built-in kernels into the committed fatbins. Needs no GPU and no CUDA toolkit."""

import argparse
import ctypes
import sys
import sysconfig
from pathlib import Path

KERNELS = Path(__file__).resolve().parent
# The sources of each fatbin. Each file may use what the files before it define.
FATBINS = {
    "kernels.fatbin": ["gate.cu", "copy.cu", "half.cu", "convert.cu", "tiles.cu", "serve.cu"],
    "decode/decoders.fatbin": ["half.cu", "convert.cu", "gate.cu", "decode/all.cu"],
}

# Machine code runs on later GPUs of the same major version. The PTX is for all others.
ARCHITECTURES = ["70", "80", "90", "100", "120"]


class Library:
    """One of NVIDIA's libraries from its wheel, whose functions return 0 on success."""

    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(f"{sysconfig.get_path('platlib')}/nvidia/{path}")

    def call(self, function: str, *arguments: object) -> None:
        if code := self.library[function](*arguments):
            raise RuntimeError(f"{function} failed with code {code}")

    def fetch(self, size_function: str, function: str, handle: ctypes.c_void_p) -> bytes:
        size = ctypes.c_size_t()
        self.call(size_function, handle, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self.call(function, handle, buffer)
        return buffer.raw


def strings(*texts: str) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


def compile_source(nvrtc: Library, sources: list[str], target: str, product: str) -> bytes:
    program = ctypes.c_void_p()
    source = "using Size = unsigned long long;\n"
    source += "".join(f'#include "{name}"\n' for name in sources)
    nvrtc.call(
        "nvrtcCreateProgram", ctypes.byref(program), source.encode(), b"kvikio.cu", 0, None, None
    )
    options = strings(f"--gpu-architecture={target}", "--std=c++17", f"-I{KERNELS}")
    compiled = nvrtc.library.nvrtcCompileProgram(program, len(options), options) == 0
    log = nvrtc.fetch("nvrtcGetProgramLogSize", "nvrtcGetProgramLog", program)[:-1]
    if not compiled or b".cu" in log:
        sys.exit(f"The kernels have errors or warnings for {target}:\n{log.decode()}")
    return nvrtc.fetch(f"nvrtcGet{product}Size", f"nvrtcGet{product}", program)


def build(sources: list[str]) -> bytes:
    nvrtc = Library("cuda_nvrtc/lib/libnvrtc.so.12")
    packer = Library("nvfatbin/lib/libnvfatbin.so.12")
    fatbin = ctypes.c_void_p()
    options = strings("-compress=false")
    packer.call("nvFatbinCreate", ctypes.byref(fatbin), options, ctypes.c_size_t(len(options)))
    for architecture in ARCHITECTURES:
        code = compile_source(nvrtc, sources, f"sm_{architecture}", "CUBIN")
        size = ctypes.c_size_t(len(code))
        packer.call("nvFatbinAddCubin", fatbin, code, size, architecture.encode(), b"kvikio")
    oldest = ARCHITECTURES[0]
    ptx = compile_source(nvrtc, sources, f"compute_{oldest}", "PTX")
    size = ctypes.c_size_t(len(ptx))
    packer.call("nvFatbinAddPTX", fatbin, ptx, size, oldest.encode(), b"kvikio", None)
    return packer.fetch("nvFatbinSize", "nvFatbinGet", fatbin)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a fatbin is out of date")
    checks = parser.parse_args().check
    for name, sources in FATBINS.items():
        if not checks:
            (KERNELS / name).write_bytes(build(sources))
        elif (KERNELS / name).read_bytes() != build(sources):
            sys.exit(f"{KERNELS / name} is out of date: run `make kernels`")


if __name__ == "__main__":
    main()
