"""Reading a YAML file of settings as people really save it."""

import re
from pathlib import Path
from typing import Any

import yaml

from ..core.errors import InputError
from ..core.text import decode_text

# Editors put in tabs and no-break spaces, which YAML does not take for white space.
_ODD_SPACE = re.compile(r"(^ *\w+:)[\t\xa0 ]+|[\t\xa0 ]+$", re.MULTILINE)


def read_settings(path: Path, *, may_be_empty: bool = False) -> dict[str, Any]:
    """The settings that have a value. An error's message goes after "FILE cannot be used:"."""
    try:
        return parse_settings(decode_text(path.read_bytes()), may_be_empty=may_be_empty)
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None


def parse_settings(text: str, *, may_be_empty: bool = False) -> dict[str, Any]:
    try:
        # JSON is YAML, but for the tabs that it may be indented with.
        text = text.expandtabs(1) if text.lstrip().startswith("{") else text
        content = yaml.safe_load(_ODD_SPACE.sub(r"\1 ", text))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}" if mark else "it"
        raise InputError(f"{where} is not YAML. Write each setting as `name: value`.") from None
    if content is None and may_be_empty:
        return {}
    if not isinstance(content, dict):
        raise InputError("it holds no settings. Write one a line, as `name: value`.")
    return {str(key): value for key, value in content.items() if value is not None}
