"""Reads a verified token's claims as the settings say, and explains what is lacking."""

from typing import Any

from gateway.settings.auth import Claim, OidcSettings
from resolvers.core.caller import Caller
from resolvers.core.errors import Forbidden, Unauthenticated

Claims = dict[str, Any]

_SEPARATORS = {"space": " ", "comma": ","}


def check_audience(claims: Claims, settings: OidcSettings) -> None:
    name = settings.audience_claim
    if claims.get(name) is None:
        hint = ""
        if name == "aud" and "client_id" in claims:
            hint = " To match its 'client_id' instead, set auth.oidc.audience_claim to client_id."
        raise Unauthenticated(f"The token has no {name!r} claim.{hint}")
    # A token that our client got for another service is not ours, whichever claim is matched.
    for given in (claims[name], claims.get("aud")):
        if given is not None and settings.audience not in _as_list(given):
            raise Unauthenticated("The token is meant for another audience.")


def read_caller(claims: Claims, settings: OidcSettings, expires_at: float) -> Caller:
    name = _find(claims, settings.name_claim)
    if not isinstance(name, str) or not name:
        raise Unauthenticated(_explain_missing(claims, settings.name_claim, "name_claim"))
    given = _find(claims, settings.groups_claim)
    groups = _groups(given, settings.groups_separator)
    grants = tuple(entry.grant for entry in settings.grants if entry.group in groups)
    if not grants:
        raise Forbidden(_explain_no_role(claims, given, settings))
    return Caller(f"oidc:{name}", grants, expires_at)


def _find(claims: Claims, claim: Claim) -> object:
    """A claim by its name, which may be a URL, or by a path such as `realm_access.roles`."""
    if isinstance(claim, str) and claim in claims:
        return claims[claim]
    found: object = claims
    for key in claim.split(".") if isinstance(claim, str) else claim:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _groups(given: object, separator: str | None) -> list[object]:
    if separator and isinstance(given, str):
        return [name for part in given.split(_SEPARATORS[separator]) if (name := part.strip(" "))]
    return _as_list(given)


def _as_list(given: object) -> list[object]:
    return given if isinstance(given, list) else [given]


def _explain_no_role(claims: Claims, given: object, settings: OidcSettings) -> str:
    claim = _spell(settings.groups_claim)
    if given is None:
        elsewhere = claims.get("_claim_names")
        # Entra ID sends one of these for a user who is in too many groups.
        if (isinstance(elsewhere, dict) and claim in elsewhere) or claims.get("hasgroups"):
            marker = "_claim_names" if elsewhere else "hasgroups"
            return (
                f"The token has {marker!r} in place of its {claim!r} claim, and fleetgraph does "
                "not fetch claims. Have the issuer send only this application's groups, or "
                "set auth.oidc.groups_claim to a claim of roles."
            )
        return _explain_missing(claims, settings.groups_claim, "groups_claim")
    for separator in _SEPARATORS:
        if any(entry.group in _groups(given, separator) for entry in settings.grants):
            return (
                f"The token's {claim!r} claim is one string. To read it as several groups, "
                f"set auth.oidc.groups_separator to {separator}."
            )
    return f"No group in the token's {claim!r} claim has a role."


def _explain_missing(claims: Claims, claim: Claim, setting: str) -> str:
    message = f"The token has no {_spell(claim)!r} claim."
    keys = _keys_spelled(claims, _spell(claim))
    if keys and _find(claims, claim) is None and _find(claims, keys) is not None:
        return f"{message} A key holds a dot, so set auth.oidc.{setting} to [{', '.join(keys)}]."
    return message


def _keys_spelled(value: object, path: str) -> tuple[str, ...]:
    """Keys that, joined by dots, make `path`. Only for advice: several may fit."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        if key == path:
            return (key,)
        if path.startswith(f"{key}.") and (rest := _keys_spelled(inner, path[len(key) + 1 :])):
            return (key, *rest)
    return ()


def _spell(claim: Claim) -> str:
    return claim if isinstance(claim, str) else ".".join(claim)
