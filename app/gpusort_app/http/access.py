"""Who is asking: the holder of an API key or, where there are none, anyone but another web site."""

import hashlib
import hmac
import ipaddress
import re
import socket
import time
from collections.abc import Sequence
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from gpusort.jobs.api_keys import ApiKey
from gpusort.jobs.record import ANONYMOUS

TICKET_SECONDS = 300

_OWNER_ROUNDS = 50_000
_TICKET = re.compile(r"([0-9]{1,12})-[0-9a-f]{64}")
_BEARER = HTTPBearer(auto_error=False, description="Only if the service has API keys.")

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]


class Keys:
    def __init__(self, keys: Sequence[ApiKey]) -> None:
        self.of_owner: dict[str, ApiKey] = {}
        self._owners: list[tuple[bytes, str]] = []
        self._secrets: dict[str, bytes] = {}
        for key in keys:
            text = key.key.get_secret_value()
            owner, secret = _owner_and_secret(text)
            self.of_owner[owner], self._secrets[owner] = key, secret
            self._owners.append((_digest(text), owner))

    def owner(self, presented: str | None) -> str:
        # Digests are all as long, and each is compared, so the time taken tells nothing.
        digest = _digest(presented or "")
        found = [owner for known, owner in self._owners if hmac.compare_digest(known, digest)]
        if not found:
            fault = "That API key is not known." if presented else "This service needs an API key."
            detail = f"{fault} Send one of its keys as 'Authorization: Bearer KEY'."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        return found[0]

    def ticket(self, owner: str, job_id: str, expiry: int) -> str:
        """Stands in for the key, for one job's result, until the Unix time `expiry`.

        Nothing is stored: any process that has the key can check it, and none can without.
        """
        signature = hmac.digest(self._secrets[owner], f"{expiry} {job_id}".encode(), "sha256")
        return f"{expiry}-{signature.hex()}"

    def ticket_owner(self, ticket: str, job_id: str) -> str:
        if (match := _TICKET.fullmatch(ticket)) and (expiry := int(match[1])) > time.time():
            for owner in self._secrets:
                if hmac.compare_digest(self.ticket(owner, job_id, expiry), ticket):
                    return owner
        detail = (
            "That ticket has expired, or is not for this job. "
            "Send an API key, or get a new ticket from POST /jobs/{id}/ticket."
        )
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _owner_and_secret(key: str) -> tuple[str, bytes]:
    """What job records hold in the key's place, and what signs its tickets. The hash is slow, to
    hinder guessing from either. The owner is stored, so it must never change."""
    hashed = hashlib.pbkdf2_hmac("sha256", key.encode(), b"gpusort owner", _OWNER_ROUNDS, 32)
    return hashed[:16].hex(), hashed[16:]


class OwnSite:
    """A browser sends another site's requests with its visitor's place in the network."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = {name.lower().partition(":")[0] for name in (*names, socket.gethostname())}

    def owner(self, request: Request) -> str:
        headers = request.headers
        host, origin = headers.get("Host", ""), headers.get("Origin")
        if not self._is_ours(host):
            raise HTTPException(
                403,
                f"This service has no API keys, and {host[:100]!r} is not one of its names. "
                "Use its address, or start it with --allow-hosts or --api-keys.",
            )
        if site := headers.get("Sec-Fetch-Site"):
            # A link may lead here: the page that has it cannot read the answer.
            is_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
            is_foreign = site not in ("same-origin", "none") and not is_link
        else:
            is_foreign = origin is not None and origin.partition("://")[2].lower() != host.lower()
        if is_foreign:
            raise HTTPException(
                403,
                "This service has no API keys, so it refuses requests from other web sites. "
                "Send the request from a program, or start it with --api-keys.",
            )
        return ANONYMOUS

    def _is_ours(self, host: str) -> bool:
        """A stranger can point a public name at us, and browsers then take us for their site."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if "." in name and not name.endswith(".localhost") and name not in self._names:
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return True
