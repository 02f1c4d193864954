"""The requirements files: one exact pin a line."""

from pathlib import Path

GENERAL = "requirements.txt"
APPLE_SILICON = "requirements_apple_silicon.txt"
TEST_TOOLS = "scripts/requirements_test.txt"


def read_pins(path: Path) -> dict[str, str]:
    """Map each package's name to its line."""
    lines = (line.strip() for line in path.read_text(encoding="utf-8").splitlines())
    return {line.partition("==")[0]: line for line in lines if line and not line.startswith("#")}


def without_marker(pin: str) -> str:
    return pin.partition(";")[0].strip()
