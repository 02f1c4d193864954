"""What set-up needs to know about this machine."""

import ctypes
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

Version = tuple[int, ...]

# The other flags in /proc/cpuinfo come and go with kernel updates, and no compiler uses them.
INSTRUCTIONS = re.compile(r"avx|amx|s?sse|fma|f16c|bmi|asimd|sve|sme|i8mm|bf16")


@dataclass(frozen=True)
class Machine:
    system: str
    architecture: str
    cpu: str = ""
    instructions: frozenset[str] = frozenset()
    macos: Version = ()
    libc: str = ""


@dataclass(frozen=True)
class Nvidia:
    driver_cuda: Version
    capabilities: tuple[Version, ...]
    runtimes: frozenset[int] = frozenset()
    has_compiler: bool = False


def probe_machine() -> Machine:
    """Quick enough for every start."""
    system, architecture = platform.system(), platform.machine()
    if system == "Darwin":
        cpu = _output("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string").strip()
        return Machine(system, architecture, cpu, macos=_version(platform.mac_ver()[0]))
    cpuinfo = Path("/proc/cpuinfo")
    cpu, instructions = parse_cpuinfo(cpuinfo.read_text() if cpuinfo.exists() else "")
    return Machine(system, architecture, cpu, instructions, libc=" ".join(platform.libc_ver()))


def parse_cpuinfo(text: str) -> tuple[str, frozenset[str]]:
    def first(keys: str) -> str:
        found = re.search(rf"^(?:{keys})\s*: (.*)", text, re.MULTILINE)
        return found[1] if found else ""

    flags = first("flags|Features").split()
    return first("model name|CPU part"), frozenset(filter(INSTRUCTIONS.match, flags))


def probe_nvidia() -> Nvidia | None:
    """Waking the driver can take seconds, so ask only when an engine is to be installed."""
    driver = re.search(r"CUDA[A-Z ]* Version: *([\d.]+)", _output("nvidia-smi"))
    cards = _output("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    capabilities = tuple(map(_version, re.findall(r"^\d+\.\d+", cards, re.MULTILINE)))
    if not driver or not capabilities:
        return None
    runtimes = frozenset(major for major in (11, 12, 13) if _loads(f"libcudart.so.{major}"))
    return Nvidia(_version(driver[1]), capabilities, runtimes, bool(shutil.which("nvcc")))


def _version(text: str) -> Version:
    return tuple(map(int, re.findall(r"\d+", text)))


def _output(*command: str) -> str:
    try:
        return subprocess.check_output(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True, timeout=30
        )
    except (OSError, subprocess.SubprocessError):
        return ""


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
