"""Where a cluster's pool backend is."""

from pydantic import field_validator

from resolvers.core.settings import HttpUrl, SettingsBlock


class PoolSettings(SettingsBlock):
    # May end in a path prefix, such as the web front end's /api/vgpu.
    url: HttpUrl
    # The backend's ids of pools that may not be deleted. Its web page guards pool 1; its server
    # guards none.
    protected: tuple[str, ...] = ()

    @field_validator("protected")
    @classmethod
    def _check_ids(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        # A name or a global id here would match no pool, and so protect nothing in silence.
        for text in ids:
            if not (text.isascii() and text.isdigit()):
                raise ValueError(f"{text!r} is not a pool's number, such as 1 for pool:prod/1")
        return tuple(str(int(text)) for text in ids)
