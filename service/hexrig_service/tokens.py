"""Bearer tokens. Only their hashes are stored."""

import hashlib
import secrets
from dataclasses import dataclass

from sqlalchemy import delete, insert, select

from hexrig.access import IMPLIED_SCOPES, Scope, Token, TokenRequest
from hexrig.errors import NotFoundError
from hexrig_service.database import AnyRow, Transaction, as_datetime
from hexrig_service.schema import tokens
from hexrig_service.service import Service


@dataclass(frozen=True)
class Caller:
    name: str
    scopes: frozenset[Scope]
    token_id: int | None = None
    """None for a token that is not stored."""

    @classmethod
    def of(cls, name: str, *scopes: Scope, token_id: int | None = None) -> "Caller":
        return cls(name, frozenset(scopes).union(*(IMPLIED_SCOPES.get(scope, ()) for scope in scopes)), token_id)


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def configured_caller(service: Service, secret: str) -> Caller | None:
    """The tokens that the service was started with, which are never stored."""
    for known, scope in ((service.settings.token, Scope.ADMIN), (service.worker_token, Scope.WORKER)):
        if known and secrets.compare_digest(hashed(secret), hashed(known.strip())):
            return Caller.of(scope.value, scope)
    return None


def stored_caller(service: Service, secret: str) -> Caller | None:
    with service.database.read() as tx:
        row = tx.first(select(tokens).where(tokens.c.secret_hash == hashed(secret)))
    return None if row is None else _caller(row)


def caller_by_id(tx: Transaction, token_id: int) -> Caller | None:
    row = tx.first(select(tokens).where(tokens.c.id == token_id))
    return None if row is None else _caller(row)


def _caller(row: AnyRow) -> Caller:
    return Caller.of(row.name, *map(Scope, row.scopes), token_id=row.id)


def create(tx: Transaction, request: TokenRequest) -> Token:
    secret = f"hxr_{secrets.token_urlsafe(32)}"
    values = request.model_dump(mode="json") | {"secret_hash": hashed(secret), "created_at": tx.now}
    return _token(tx.run(insert(tokens).values(values).returning(tokens)).one(), secret)


def listed(tx: Transaction) -> list[Token]:
    return [_token(row) for row in tx.all(select(tokens).order_by(tokens.c.id))]


def revoke(tx: Transaction, token_id: int) -> None:
    """Its sessions go with it."""
    if not tx.run(delete(tokens).where(tokens.c.id == token_id)).rowcount:
        raise NotFoundError(f"there is no token {token_id}")


def _token(row: AnyRow, secret: str | None = None) -> Token:
    return Token(id=row.id, name=row.name, scopes=row.scopes, created_at=as_datetime(row.created_at), secret=secret)
