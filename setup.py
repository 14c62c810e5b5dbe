"""Builds the Cython extensions. Everything else about the package is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

CHECKED = bool(os.environ.get("DBNAV_BOUNDS_CHECKS"))
DIRECTIVES = {"language_level": 3, "boundscheck": CHECKED, "wraparound": False, "cdivision": True}
# Neither Cython nor setuptools notices changed directives, so a checked build needs a folder of its own.
FOLDER = Path("build/checked" if CHECKED else "build")

# Name -> (doubles in a vector, compiler flags). dbnav.simd picks among them when it is imported.
BUILDS = {
    "baseline": (2, []),
    "avx2": (4, ["-mavx2", "-mfma"]),
    "avx512": (8, ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma", "-mprefer-vector-width=512"]),
}
VECTORISED = [
    Path("dbnav/engine/planned/log_products.pyx"),
    Path("dbnav/engine/planned/kernels.pyx"),
    Path("dbnav/engine/planned/chains.pyx"),
    Path("dbnav/cpds/mixtures.pyx"),
    Path("dbnav/cpds/whitening.pyx"),
    Path("dbnav/engine/gaussian/kalman.pyx"),
]
# Cython's support code is most of a small module. Compiled once for all, it halves the time of a build.
SUPPORT = "dbnav._cython"

# The kernels need infinities and IEEE rounding, whatever CFLAGS or the compiler's defaults say.
GNU_FLAGS = ["-O3", "-g0", "-fno-fast-math", "-fno-wrapv", "-fno-trapping-math", "-fno-math-errno"]
GNU = "defined(__GNUC__)"
# On Windows, GCC does not align the stack for wide vectors.
WIDE = f"{GNU} && defined(__x86_64__) && !defined(_WIN32)"


def vectorised(source: Path, build: str) -> Extension:
    """One build of a kernel. Cython wants a source file per module, so each gets a one-line file that includes it."""
    lanes, flags = BUILDS[build]
    stub = FOLDER / "stubs" / f"{source.stem}_{build}.pyx"
    line = f'include "{source.as_posix()}"\n'
    if not stub.exists() or stub.read_text("utf-8") != line:
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.write_text(line, "utf-8")
    return Extension(
        f"dbnav.simd.{stub.stem}", [stub.as_posix()], define_macros=[("LANES", str(lanes))], extra_compile_args=flags
    )


class BuildForCompiler(build_ext):
    """Asks the compiler what it is and what it targets: the machine that runs the build tells neither."""

    def build_extensions(self) -> None:
        flags = GNU_FLAGS if self.compiles(GNU, GNU_FLAGS) else []
        if flags:  # The modules load only the C library, and a wheel should not search its builder's folders for it.
            own = f"-Wl,-rpath,{sys.base_prefix}"
            self.compiler.linker_so = [word for word in self.compiler.linker_so if not word.startswith(own)]
        refused = [wide for _, wide in BUILDS.values() if wide and not self.compiles(WIDE, wide)]
        self.extensions = [module for module in self.extensions if module.extra_compile_args not in refused]
        translated = cythonize(
            self.extensions,
            build_dir=str(FOLDER / "c"),
            include_path=["."],
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=SUPPORT,
        )
        for module, in_c in zip(self.extensions, translated, strict=True):
            module.sources = in_c.sources
            module.extra_compile_args = flags + module.extra_compile_args
        super().build_extensions()

    def compiles(self, condition: str, flags: list[str]) -> bool:
        """Whether the compiler takes the flags, and the preprocessor's condition holds for all of its targets."""
        probe = FOLDER / "probe.c"
        probe.write_text(f"#if !({condition})\n#error harmless: dbnav builds without these flags\n#endif\nint probe;\n")
        try:
            self.compiler.compile([str(probe)], self.build_temp, extra_postargs=flags)
        except CompileError:
            return False
        return True


plain = [source for source in sorted(Path("dbnav").rglob("*.pyx")) if source not in VECTORISED]

setup(
    packages=[*find_packages(include=["dbnav*"]), "dbnav.models"],
    package_dir={"dbnav": "dbnav", "dbnav.models": "models"},
    package_data={"dbnav.models": ["*.yaml", "*.toml"], "": ["*.pyi", "*.html", "*.npz", "py.typed"]},
    include_package_data=False,
    ext_modules=[
        *(vectorised(source, build) for source in VECTORISED for build in BUILDS),
        Extension(SUPPORT, ["dbnav/_cython.c"]),
        *(Extension(".".join(source.with_suffix("").parts), [source.as_posix()]) for source in plain),
    ],
    cmdclass={"build_ext": BuildForCompiler},
    options={"build": {"build_base": str(FOLDER)}, "build_ext": {"parallel": os.cpu_count()}},
)
