"""Keeping other tools' settings out of a Mac's build. The set-up uses this: standard library only.

With conda's compilers or SDK, llama.cpp builds and imports, and then Metal finds no device.
"""

import os
import shlex
from collections.abc import Mapping
from pathlib import PurePath

INSTALL_TOOLS = "xcode-select --install"

_STEERING = (
    *("CC", "CXX", "CPP", "LD", "AR", "AS", "NM", "RANLIB", "STRIP", "LIBTOOL", "OBJC"),
    *("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "ARCHFLAGS", "CPATH", "LIBRARY_PATH"),
    *("SDKROOT", "CONDA_BUILD_SYSROOT", "MACOSX_DEPLOYMENT_TARGET", "_PYTHON_HOST_PLATFORM"),
    *("CMAKE_PREFIX_PATH", "CMAKE_OSX_SYSROOT", "CMAKE_OSX_ARCHITECTURES", "PKG_CONFIG_PATH"),
    *("DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH"),
)


def leaks(variables: Mapping[str, str]) -> list[str]:
    """The variables that would steer a build away from Apple's toolchain."""
    return [name for name in _STEERING if variables.get(name)]


def cleaned(variables: Mapping[str, str], conda_base: str) -> dict[str, str]:
    homes = [home for home in (conda_base, variables.get("CONDA_PREFIX")) if home]
    path = [
        folder
        for folder in variables.get("PATH", os.defpath).split(os.pathsep)
        if not any(PurePath(folder).is_relative_to(home) for home in homes)
    ]
    kept = {name: value for name, value in variables.items() if name not in _STEERING}
    return kept | {"PATH": os.pathsep.join(path), "CC": "/usr/bin/clang", "CXX": "/usr/bin/clang++"}


def users_cmake_args(variables: Mapping[str, str]) -> str:
    """conda sets CMAKE_ARGS too, to its own tools. Then only llama.cpp's options are the user's."""
    given, home = variables.get("CMAKE_ARGS", "").strip(), variables.get("CONDA_PREFIX")
    if not (home and home in given):
        return given
    return shlex.join(word for word in given.split() if word.startswith(("-DGGML_", "-DLLAMA_")))
