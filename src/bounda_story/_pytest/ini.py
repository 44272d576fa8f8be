"""Values of the ini file as people type them. pytest leaves a comment after a value in it, and splits at no comma."""

import os
import re
import shlex
from pathlib import Path

import pytest

_COMMENT = re.compile(r"(?:^|\s)[#;].*")
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text).strip()


def flag(config: pytest.Config, name: str) -> bool:
    try:
        return bool(config.getini(name))
    except (TypeError, ValueError, pytest.UsageError) as error:
        # The option must be declared as a bool, or TOML's `true` is refused. So only pytest's error has the text.
        commented = re.search(r"""truth value ['"](\w+)(?:\s|\\t)+[#;]""", str(error))
        if commented and commented[1] in _TRUTHS:
            return _TRUTHS[commented[1]]
        raise pytest.UsageError(f"{name} must be true or false: {error}") from None


def paths(config: pytest.Config, name: str) -> list[Path]:
    """Of an option that is declared as a list of lines. They are absolute, and all exist."""
    base = config.inipath.parent if config.inipath else config.invocation_params.dir
    found = []
    for line in config.getini(name):
        # An item of a TOML list is one path, whatever spaces and commas it has.
        for text in [line] if os.path.exists(base / line) else _split(name, line):
            path = Path(os.path.abspath(base / text))
            if not os.path.exists(path):
                raise pytest.UsageError(f"{name} names {path}, which does not exist.")
            found.append(path)
    return found


def _split(name: str, line: str) -> list[str]:
    words = shlex.shlex(without_comments(line), posix=True)
    words.whitespace += ","
    words.whitespace_split = True
    words.commenters = ""
    try:
        return list(words)
    except ValueError as error:
        raise pytest.UsageError(f"{name} cannot be read at {line!r}: {error}.") from None
