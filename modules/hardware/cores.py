"""What the CPU offers. More threads than the cores that we may use only slow a model down."""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path


def usable_cores() -> int:
    if sys.platform == "darwin":
        return mac_cores(_sysctl("hw.perflevel0.physicalcpu", "hw.physicalcpu"))
    allowed = os.sched_getaffinity(0)
    cpus = Path("/sys/devices/system/cpu")
    siblings = [_read(cpus / f"cpu{n}/topology/thread_siblings_list") or str(n) for n in allowed]
    return linux_cores(siblings, _cgroup_quotas())


def cpu_has_bfloat16() -> bool:
    return bool({"avx512_bf16", "amx_bf16", "bf16"} & set(_read(Path("/proc/cpuinfo")).split()))


def mac_cores(sysctl_output: str) -> int:
    """The performance cores where the chip has two kinds, else the physical ones."""
    pairs = (line.partition(": ") for line in sysctl_output.splitlines())
    counts = {name: int(value) for name, _, value in pairs if value.isdigit()}
    return counts.get("hw.perflevel0.physicalcpu") or counts.get("hw.physicalcpu") or 1


def linux_cores(siblings: Iterable[str], quotas: Iterable[str]) -> int:
    """The physical cores behind our CPUs, within every "QUOTA PERIOD" limit that is set."""
    limits = [len(set(siblings))]
    for quota in quotas:
        match quota.split():
            case [allowed, period] if allowed.isdigit() and period.isdigit():
                limits.append(int(allowed) // int(period))
    return max(1, min(limits))


def _cgroup_quotas() -> list[str]:
    root = Path("/sys/fs/cgroup")
    quotas = [f"{_read(root / 'cpu/cpu.cfs_quota_us')} {_read(root / 'cpu/cpu.cfs_period_us')}"]
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        if line.startswith("0::"):  # Version 2, where a limit on any ancestor applies.
            group = Path(line.removeprefix("0::").lstrip("/"))
            quotas += [_read(root / each / "cpu.max") for each in (group, *group.parents)]
    return quotas


def _sysctl(*names: str) -> str:
    # An Intel Mac may not know the first name; it then complains and still prints the second.
    command = ["/usr/sbin/sysctl", *names]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
