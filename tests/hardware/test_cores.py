import os

import pytest

from modules.hardware.cores import linux_cores, mac_cores, usable_cores


@pytest.mark.parametrize(
    ("output", "cores"),
    [
        ("hw.perflevel0.physicalcpu: 4\nhw.physicalcpu: 8\n", 4),
        ("hw.physicalcpu: 6\n", 6),
        ("", 1),
    ],
    ids=["M1", "Intel", "no answer"],
)
def test_a_mac_uses_its_performance_cores(output, cores):
    assert mac_cores(output) == cores


@pytest.mark.parametrize(
    ("quotas", "cores"),
    [
        ([" ", "max 100000", "-1 100000"], 4),
        (["max 100000", "250000 100000"], 2),
        (["50000 100000"], 1),
        (["6400000 100000"], 4),
    ],
)
def test_linux_counts_physical_cores_within_the_quota(quotas, cores):
    assert linux_cores(["0,4", "1,5", "2,6", "3,7"] * 2, quotas) == cores


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="macOS has no affinity")
def test_affinity_counts():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)
