"""A library that memgrid links must not take the place of the C library's functions in other people's code."""

import os
import subprocess

# Oniguruma exports these names too, with other structures.
PROBE = """
#include <dlfcn.h>
#include <regex.h>
#include <cstdio>
#include <initializer_list>

__attribute__((constructor)) static void probe() {
  for (void* function : {(void*)regcomp, (void*)regexec, (void*)regerror, (void*)regfree}) {
    Dl_info place{};
    dladdr(function, &place);
    std::fprintf(stderr, "%s\\n", place.dli_fname);
  }
}
"""


def test_posix_regular_expressions_are_the_c_librarys(memgrid, tmp_path):
    library = tmp_path / "probe.so"
    subprocess.run(["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", library], input=PROBE, text=True, check=True)
    # A preloaded library finds its symbols in the same order as a plugin.
    owners = memgrid("--version", env=os.environ | {"LD_PRELOAD": str(library)}).stderr.splitlines()
    assert [os.path.basename(owner) for owner in owners] == ["libc.so.6"] * 4
