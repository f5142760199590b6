"""Where requests go, and the secrets that must never come back out."""

import os
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from icl_eval.support.errors import InputError

KEY_VARIABLE = "OPENAI_API_KEY"
# A shorter value may be a stand-in such as 'none', which a report could contain by chance.
SHORTEST_DISTINCT_SECRET = 12
_EXAMPLE = "such as http://localhost:8000/v1"


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    model: str
    url: str
    key: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    @classmethod
    def of(cls, model: str, base_url: str | None) -> Self:
        if not base_url:
            raise InputError(
                f"openai:{model} needs --base-url, {_EXAMPLE}. Slides and reports are sent "
                "there, so there is no default and OPENAI_BASE_URL is not read."
            )
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} has a character that no key has. Set it again.")
        # The openai client adds these 'Name: value' lines by itself; gateways put keys in them.
        headers = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        values = [word for line in headers for word in line.partition(":")[2].split()[-1:]]
        secrets = tuple(sorted(filter(None, [key, *values]), key=len, reverse=True))
        return cls(model=model, url=_checked_url(base_url, key), key=key, secrets=secrets)

    def hide(self, text: str, *, shortest: int = 1) -> str:
        """The text without any secret of at least so many characters."""
        for secret in self.secrets:
            if len(secret) >= SHORTEST_DISTINCT_SECRET:
                text = text.replace(secret, "[hidden]")
            elif len(secret) >= shortest:
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[hidden]", text)
        return text


def _checked_url(url: str, key: str) -> str:
    """No message repeats the address: it may hold a password."""
    if re.search("[@?#]", url) or (len(key) >= SHORTEST_DISTINCT_SECRET and key in url):
        raise InputError(
            "--base-url is saved with the run, so it may hold no user name, password, key or "
            f"query. Give the bare address, and put the key in {KEY_VARIABLE}."
        )
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        usable = parts.scheme in ("http", "https") and bool(host) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        raise InputError(f"--base-url must be an http or https address, {_EXAMPLE}.")
    if (path := parts.path.rstrip("/")).endswith("/chat/completions"):
        raise InputError(f"Give --base-url without /chat/completions, {_EXAMPLE}.")
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"
