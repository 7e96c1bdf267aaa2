"""Who is calling, and what they may do."""

import hashlib
import hmac
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from driftline.config import Role, Token
from driftline.config.wording import listed
from driftline.domain.sources import Source
from driftline.engine.disclosure import ANY_ROWS
from driftline_detectors.wording import MIN_ROWS_SHOWN

SEND: tuple[Role, ...] = ("ingest", "admin")
LABEL: tuple[Role, ...] = ("ingest", "operator", "admin")
_SEE_ROWS: tuple[Role, ...] = ("operator", "admin")

BEARER = HTTPBearer(auto_error=False, description="Needed once the config file lists `tokens`.")


@dataclass(frozen=True)
class Caller:
    role: Role
    models: frozenset[str] | None = None  # None for all, and for what is no model's: KPIs and the service's metrics.
    name: str | None = None  # the token's, where tokens are set

    @property
    def fewest_rows(self) -> int:
        """How many rows a value, an extreme or a mean must rest on for this caller to be shown it."""
        return ANY_ROWS if self.role in _SEE_ROWS else MIN_ROWS_SHOWN

    @property
    def sources(self) -> list[Source] | None:
        return None if self.models is None else [Source("model", name) for name in sorted(self.models)]

    def sources_among(self, model: str | None, kpi: str | None) -> list[Source] | None:
        """What a list's filters ask for, as far as the caller may see it."""
        asked = [source for source in (Source("model", model or ""), Source("kpi", kpi or "")) if source.name]
        return list(filter(self.sees_source, asked)) if asked else self.sources

    def sees(self, model: str | None) -> bool:
        return self.models is None or model in self.models

    def sees_source(self, source: Source) -> bool:
        return self.sees(source.name if source.kind == "model" else None)

    def signature(self, claimed: str | None) -> str | None:
        """Who is recorded as having acted. Only where there are no tokens may callers say that themselves."""
        return claimed if self.name is None else self.name

    def require(self, model: str | None) -> None:
        """Checked before a model is looked up, so that the answer does not tell whether it exists."""
        if not self.sees(model):
            names = [f"the model '{name}'" for name in sorted(self.models or ())]
            raise HTTPException(403, f"this token is limited to {listed(names) or 'no model'}")


class Tokens:
    def __init__(self, tokens: Sequence[Token], open_role: Role = "admin") -> None:
        self._anyone = Caller(open_role)
        self.replace(tokens)

    def replace(self, tokens: Sequence[Token]) -> None:
        callers = (Caller(t.role, None if t.models is None else frozenset(t.models), t.name) for t in tokens)
        digests = (hashlib.sha256(token.token.get_secret_value().encode()).digest() for token in tokens)
        self._callers = list(zip(digests, callers, strict=True))

    def caller(self, presented: str | None) -> Caller:
        if not self._callers:
            return self._anyone
        # Digests have one length, and all are compared, so the time taken tells nothing about any token.
        digest = hashlib.sha256((presented or "").encode("latin-1")).digest()
        matches = [caller for known, caller in self._callers if hmac.compare_digest(known, digest)]
        if not matches:
            detail = "the token is not known" if presented else "send a token as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        return matches[0]


def authorise(request: Request, bearer: HTTPAuthorizationCredentials | None, roles: Sequence[Role]) -> Caller:
    tokens: Tokens = request.app.state.tokens
    caller = tokens.caller(bearer.credentials if bearer else None)
    if caller.role not in roles:
        raise HTTPException(403, f"this needs the role {listed(roles, 'or')}; the token's is {caller.role}")
    # Done here for every route that names a model or a KPI, so that no route can forget it.
    if request.path_params.keys() & {"model", "kpi"}:
        caller.require(request.path_params.get("model"))
    return caller


def _one_of(*roles: Role) -> Any:
    async def authorised(request: Request, bearer: Annotated[Any, Depends(BEARER)]) -> Caller:
        return authorise(request, bearer, roles)

    return Depends(authorised)


Anyone = Annotated[Caller, _one_of("ingest", "read", "operator", "admin")]
Sender = Annotated[Caller, _one_of(*SEND)]
Labeller = Annotated[Caller, _one_of(*LABEL)]
Reader = Annotated[Caller, _one_of("read", "operator", "admin")]
Operator = Annotated[Caller, _one_of(*_SEE_ROWS)]
Admin = Annotated[Caller, _one_of("admin")]
