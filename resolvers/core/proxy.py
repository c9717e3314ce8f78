"""Chooses the proxy for a server, by the rules of Kubernetes clients."""

import ipaddress
from contextlib import suppress
from urllib.request import getproxies_environment

import httpx

from resolvers.core.errors import SettingsError

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


def find_proxy(server_url: str, proxy_url: str = "") -> httpx.URL | None:
    """`proxy_url` is a kubeconfig's, which outranks the environment. Raises SettingsError."""
    if proxy_url:
        return parse_url(proxy_url, "proxy-url", _PROXY_SCHEMES)
    url, variables = httpx.URL(server_url), getproxies_environment()
    proxy = variables.get(url.scheme)
    if not proxy or _is_exempt(url, variables.get("no", "")):
        return None
    name = f"{url.scheme.upper()}_PROXY"
    return parse_url(proxy if "://" in proxy else f"http://{proxy}", name, _PROXY_SCHEMES)


def parse_url(text: str, name: str, schemes: tuple[str, ...]) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text)
        if url.scheme in schemes and url.host and 0 < (url.port or 1) < 65536:
            return url
    # The value is left out: it may hold a password.
    raise SettingsError(f"{name} should be a URL such as {schemes[0]}://host:port")


def _is_exempt(url: httpx.URL, no_proxy: str) -> bool:
    """Go's rules, which clusters are set up for. httpx knows no ranges such as 10.0.0.0/8."""
    rules = ["localhost", "127.0.0.0/8", "::1", *no_proxy.lower().split(",")]
    return any(_matches(url, rule.strip()) for rule in rules if rule.strip())


def _matches(url: httpx.URL, rule: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(rule, strict=False)
    port = url.port or (443 if url.scheme == "https" else 80)
    name = rule.removesuffix(f":{port}").removeprefix("*").strip("[]")
    return rule == "*" or url.host == name or url.host.endswith("." + name.removeprefix("."))
