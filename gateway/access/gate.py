"""The checks that every transport makes before it reads an operation."""

from gateway.access.authenticator import OWNER, Authenticator
from gateway.access.browser import BrowserGuard
from gateway.operations.request import Requester
from gateway.settings import Settings


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._authenticator = Authenticator(settings.auth)
        self.browsers = BrowserGuard(settings.server)

    async def admit(self, headers: dict[str, str], address: str, request_id: str) -> Requester:
        caller = await self._authenticator.identify(headers.get("authorization"), address)
        # A page elsewhere has no token to send, so only callers without one need guarding.
        if caller is OWNER or caller is self._authenticator.anonymous:
            self.browsers.check_host(headers.get("host", "localhost"))
        return Requester(caller, request_id, address, headers)

    async def aclose(self) -> None:
        await self._authenticator.aclose()
