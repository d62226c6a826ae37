"""Creates, looks up and revokes bearer tokens. Only their hashes are stored."""

import hashlib
import secrets
from dataclasses import dataclass

from sqlalchemy import bindparam, delete, insert, select

from hexrig.access import IMPLIED_SCOPES, Scope, Token, TokenRequest
from hexrig.errors import HexrigError, NotFoundError
from hexrig_service.service import Service
from hexrig_service.store.database import AnyRow, Transaction, as_datetime
from hexrig_service.store.schema import tokens

_BY_HASH = select(tokens).where(tokens.c.secret_hash == bindparam("hash"))


class ForbiddenError(HexrigError):
    """The caller's token is valid, but does not allow this."""


@dataclass(frozen=True)
class Caller:
    """Whoever sent a request: the name of their token, and its scopes."""

    name: str
    scopes: frozenset[Scope]
    token_id: int | None = None
    """None for a token that is not stored."""

    @classmethod
    def of(cls, name: str, *scopes: Scope, token_id: int | None = None) -> "Caller":
        """Makes a caller that has these scopes, and all that they imply."""
        return cls(name, frozenset(scopes).union(*(IMPLIED_SCOPES.get(scope, ()) for scope in scopes)), token_id)

    def require(self, *any_of: Scope, because: str | None = None) -> None:
        """Refuses a caller that has none of these scopes. `because` says why the scope is needed here."""
        if self.scopes.isdisjoint(any_of):
            why = f", and {because}" if because else ""
            raise ForbiddenError(f"the token {self.name!r} lacks the scope {' or '.join(any_of)}{why}")


def hashed(secret: str) -> str:
    """Gives the SHA-256 under which a secret is stored."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def configured_caller(service: Service, secret: str) -> Caller | None:
    """Gives the caller for one of the tokens that the service was started with, or None. Those are never stored."""
    for known, scope in ((service.settings.token, Scope.ADMIN), (service.settings.worker_token, Scope.WORKER)):
        if known and secrets.compare_digest(hashed(secret), hashed(known.strip())):
            return Caller.of(scope.value, scope)
    return None


def stored_caller(service: Service, secret: str) -> Caller | None:
    """Gives the caller for a stored token's secret, or None if it is unknown or has expired."""
    with service.database.read(snapshot=False) as tx:
        return _caller(tx, tx.first(_BY_HASH, {"hash": hashed(secret)}))


def caller_by_id(tx: Transaction, token_id: int) -> Caller | None:
    """Gives the caller for a stored token's id, or None if it was revoked or has expired."""
    return _caller(tx, tx.first(select(tokens).where(tokens.c.id == token_id)))


def _caller(tx: Transaction, row: AnyRow | None) -> Caller | None:
    if row is None or (row.expires_at is not None and row.expires_at <= tx.now):
        return None
    return Caller.of(row.name, *map(Scope, row.scopes), token_id=row.id)


def create(tx: Transaction, request: TokenRequest) -> Token:
    """Stores a new token, and gives it with its secret, which can never be read again."""
    secret = f"hxr_{secrets.token_urlsafe(32)}"
    values = request.model_dump(mode="json", include={"name", "scopes"}) | {
        "secret_hash": hashed(secret),
        "created_at": tx.now,
        "expires_at": request.expires_in_s and tx.now + request.expires_in_s,
    }
    return _token(tx.run(insert(tokens).values(values).returning(tokens)).one(), secret)


def listed(tx: Transaction) -> list[Token]:
    """Lists the stored tokens without their secrets, oldest first."""
    return [_token(row) for row in tx.all(select(tokens).order_by(tokens.c.id))]


def revoke(tx: Transaction, token_id: int) -> Token:
    """Removes a token, and with it the sessions that it began."""
    if (row := tx.first(delete(tokens).where(tokens.c.id == token_id).returning(tokens))) is None:
        raise NotFoundError(f"there is no token {token_id}")
    return _token(row)


def _token(row: AnyRow, secret: str | None = None) -> Token:
    times = {"created_at": as_datetime(row.created_at), "expires_at": row.expires_at and as_datetime(row.expires_at)}
    return Token(id=row.id, name=row.name, scopes=row.scopes, secret=secret, **times)
