"""Builds each .pyx file into an extension. Everything else is in pyproject.toml."""

import os
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

PACKAGE = Path("sklearn_recsys")
# Builds for testing, which .ci/variant makes. Several are joined by "+".
VARIANTS = set(os.environ.get("SKLEARN_RECSYS_VARIANT", "").split("+")) - {""}
if unknown := VARIANTS - {"checked", "sanitized", "portable", "plain"}:
    raise ValueError(f"SKLEARN_RECSYS_VARIANT names no such build as {sorted(unknown)}.")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": "checked" in VARIANTS,
    "wraparound": False,
    "initializedcheck": "checked" in VARIANTS,
    "cdivision": True,
    "auto_pickle": False,
}
# Without fused multiply-adds, the AVX2 and the baseline code give the same bits.
# The two -fno flags change no value; they let loops with sqrt and selects be vectorized.
GCC_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]
# Cython repeats a VECTORIZED return type where it has no effect, and emits helpers it never calls.
GCC_FLAGS += ["-Wno-attributes", "-Wno-unused-function"]
if VARIANTS:  # the source is the same for AVX2, and one copy of it compiles in half the time
    GCC_FLAGS += ["-O1", "-DSKLEARN_RECSYS_NO_AVX2"]
if "sanitized" in VARIANTS:  # Python's own -fwrapv would hide signed overflow
    GCC_FLAGS += ["-fsanitize=address,undefined,float-cast-overflow", "-fno-wrapv", "-g1"]
STABLE_ABI = {"define_macros": [("Py_LIMITED_API", "0x030B0000")], "py_limited_api": True}
# Cython's support code for memoryviews goes here once, and not into every extension.
SHARED_UTILITY = "sklearn_recsys._core._cyutility"
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        is_msvc = self.compiler.compiler_type == "msvc"
        is_threaded = not is_msvc and "portable" not in VARIANTS and self.has_openmp()
        openmp = ["-fopenmp"] if is_threaded else []
        for extension in self.extensions:
            extension.extra_compile_args = ["/O2", "/openmp"] if is_msvc else GCC_FLAGS + openmp
            extension.extra_link_args = [] if is_msvc else GCC_FLAGS + openmp
        super().build_extensions()

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(OPENMP_PROBE)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_shared_lib(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                self.warn("OpenMP was not found, so the kernels will use one thread.")
                return False
        return True


def extension_of(source: Path) -> Extension:
    folders = [PACKAGE / "_core", source.parent]
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[str(folder) for folder in folders],
        depends=[str(header) for folder in folders for header in folder.glob("*.h")],
        **STABLE_ABI,
    )


setup(
    ext_modules=cythonize(
        [
            Extension(SHARED_UTILITY, [], **STABLE_ABI),
            *(extension_of(source) for source in sorted(PACKAGE.rglob("*.pyx"))),
        ],
        shared_utility_qualified_name=SHARED_UTILITY,
        build_dir="build/cython",
        compiler_directives=DIRECTIVES,
    ),
    cmdclass={"build_ext": BuildKernels},
    options={
        "bdist_wheel": {"py_limited_api": "cp311"},
        "build_ext": {"parallel": os.cpu_count()},
    },
)
