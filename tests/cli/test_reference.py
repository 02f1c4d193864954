from modules.cli.reference import reference
from tests.running import ROOT


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == reference()
