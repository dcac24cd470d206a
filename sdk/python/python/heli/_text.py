from os import PathLike
from pathlib import Path
from typing import TypeAlias

from heli.errors import ConfigError

StrPath: TypeAlias = str | PathLike[str]


def text_or_file(source: StrPath, marker: str) -> str:
    """A string with `marker` in it is the text itself. Anything else names its file."""
    if isinstance(source, str) and marker in source:
        return source
    try:
        return Path(source).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot read {source}: {error}") from error
