"""Builds one extension module per instruction set. Everything else is in pyproject.toml."""

import os
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError

AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mprefer-vector-width=512"]
# No fast-math: NaN means "missing", and sums keep their order.
FLAGS = Path("csrc/flags.txt").read_text().split()
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def instruction_sets() -> dict[str, list[str]]:
    platform = sysconfig.get_platform()
    if platform.endswith("x86_64"):
        return {"baseline": [], "avx2": AVX2, "avx512": AVX512}
    return {"neon": []} if platform.endswith(("aarch64", "arm64")) else {"baseline": []}


def extension(name: str, flags: list[str]) -> Extension:
    sanitizers = SANITIZERS if os.environ.get("TSFAST_SANITIZE") else []
    debugging = ["-O1", "-g1", "-fno-wrapv", "-DTSFAST_SANITIZE"] if sanitizers else []
    return Extension(
        f"tsfast.native._{name}",
        sources=sorted(map(str, Path("csrc").rglob("*.cpp"))),
        depends=sorted(map(str, Path("csrc").rglob("*.h"))),
        include_dirs=["csrc", pybind11.get_include()],
        define_macros=[("TSFAST_MODULE", f"_{name}")],
        extra_compile_args=[*FLAGS, *flags, *sanitizers, *debugging],
        extra_link_args=list(sanitizers),
        language="c++",
        # Without a compiler the package runs on Numba. Development builds must not hide an error.
        optional=not os.environ.get("TSFAST_REQUIRE_EXTENSION"),
    )


class BuildPerInstructionSet(build_ext):
    def build_extensions(self) -> None:
        if self.has_openmp():
            for ext in self.extensions:
                ext.define_macros.append(("TSFAST_OPENMP", None))
                ext.libraries.append("gomp")
        compile_serially = self.compiler.compile

        def compile_in_parallel(sources: list[str], output_dir: str, **options) -> list[str]:
            # The modules share their sources, so each needs a folder for its own objects.
            folder = os.path.join(output_dir, dict(options["macros"])["TSFAST_MODULE"])
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(
                    pool.map(lambda s: compile_serially([s], folder, **options)[0], sources)
                )

        self.compiler.compile = compile_in_parallel
        super().build_extensions()

    def has_openmp(self) -> bool:
        """Whether GNU's runtime, which torch uses on Linux, is there to link."""
        if sysconfig.get_platform().startswith("macosx"):
            return False  # A second OpenMP runtime beside torch's aborts the process there.
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text("int main() {}\n")
            try:
                objects = self.compiler.compile([str(source)], folder)
                self.compiler.link_executable(objects, "probe", folder, libraries=["gomp"])
            except (CCompilerError, ExecError):
                return False
        return True


if not Path("tsfast/kernels").is_dir():
    raise SystemExit(
        "tsfast/kernels must be a link to kernels/, but this checkout has no symbolic links. "
        "Clone with `git clone -c core.symlinks=true`, or copy kernels/ to tsfast/kernels."
    )

setup(
    ext_modules=[extension(name, flags) for name, flags in instruction_sets().items()],
    cmdclass={"build_ext": BuildPerInstructionSet},
)
