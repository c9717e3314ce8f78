"""Where a browser finds GraphiQL's files: in this package if the build put them there."""

import json
from pathlib import Path
from typing import NamedTuple

VENDOR = Path(__file__).with_name("vendor")
CDN = "https://cdn.jsdelivr.net/npm/"
_PINS = Path(__file__).with_name("assets.json")


class Asset(NamedTuple):
    url: str
    integrity: str

    @property
    def tag(self) -> str:
        checked = f'integrity="{self.integrity}" crossorigin="anonymous"'
        if self.url.endswith(".css"):
            return f'<link rel="stylesheet" href="{self.url}" {checked}>'
        return f'<script defer src="{self.url}" {checked}></script>'


def graphiql_assets() -> list[Asset]:
    """Scripts and styles, in the order in which they must load."""
    pinned = {
        f"{package}/{name}": integrity
        for package, files in json.loads(_PINS.read_bytes()).items()
        for name, integrity in files.items()
        if name.endswith((".js", ".css"))
    }
    base = "static/vendor/" if all((VENDOR / path).is_file() for path in pinned) else CDN
    return [Asset(base + path, integrity) for path, integrity in pinned.items()]
