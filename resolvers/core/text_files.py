"""Reads text files however they were saved."""

import json
import sys
from pathlib import Path

from resolvers.core.errors import SettingsError

# It cannot be opened by this name when it is a socket, as under Node.js.
STDIN = Path("/dev/stdin")


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 as PowerShell's `>` writes it, with or without a byte-order mark."""
    try:
        data = sys.stdin.buffer.read() if path == STDIN and sys.stdin else path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        if error.reason in ("unexpected end of data", "truncated data"):
            raise SettingsError(f"{path}: ends within a character; it seems cut short") from None
        line = data.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{path}, line {line}: not UTF-8 or UTF-16; save it as UTF-8") from None
