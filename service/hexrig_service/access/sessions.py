"""Keeps browsers' sessions. A session has the scopes of the token that began it, and ends with that token.

A session has two secrets, and neither is a bearer token. Its cookie only reads, because browsers send a host's
cookies to all its ports. Acting also takes its key, which the browser is told once and keeps for one origin.
"""

import hmac
import secrets
from dataclasses import dataclass

from sqlalchemy import delete, insert, select

from hexrig.values.durations import DAY_S
from hexrig_service.access import tokens
from hexrig_service.access.tokens import Caller, hashed
from hexrig_service.service import Service
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema.session_tables import sessions

LIFETIME_S = 30 * DAY_S
LINK_LIFETIME_S = DAY_S


@dataclass(frozen=True)
class Session:
    """A signed-in browser: who it is, and the hashes of its two secrets."""

    caller: Caller
    secret_hash: str
    key_hash: str

    @property
    def name(self) -> str:
        """Gives the name under which a browser keeps this session's key. It is no secret."""
        return self.secret_hash[:16]

    def has_key(self, key: str) -> bool:
        """Tells whether this is the session's key, which a form must send in order to act."""
        return secrets.compare_digest(hashed(key), self.key_hash)


@dataclass(frozen=True)
class Begun:
    """A new session with its two secrets, which are not stored and so can be told only now."""

    session: Session
    secret: str
    key: str
    lifetime_s: int


def begin(service: Service, caller: Caller, lifetime_s: int = LIFETIME_S) -> Begun | None:
    """Starts a session for a caller. Gives None if the caller's token has been revoked meanwhile."""
    key = secrets.token_urlsafe(32)
    with service.database.write() as tx:
        if caller.token_id is not None and tokens.caller_by_id(tx, caller.token_id) is None:
            return None
        secret = _store(tx, service, caller.token_id, hashed(key), lifetime_s)
    return Begun(Session(caller, hashed(secret), hashed(key)), secret, key, lifetime_s)


def make_link(service: Service) -> str:
    """Makes the secret of a sign-in link.

    For a day it begins sessions of the configured token, and does nothing else.
    """
    with service.database.write() as tx:
        return _store(tx, service, None, None, LINK_LIFETIME_S)


def begin_by_link(service: Service, secret: str) -> Begun | None:
    """Starts a session from a sign-in link, or gives None if the link is not valid.

    A link stays in terminals and histories, so its sessions do not outlast it.
    """
    with service.database.read() as tx:
        row = _live(tx, secret)
        if row is None or row.key_hash is not None or (caller := _caller(tx, service, row, secret)) is None:
            return None
        remaining_s = int(row.expires_at - tx.now)
    return begin(service, caller, remaining_s)


def find(service: Service, secret: str) -> Session | None:
    """Gives the session that a cookie stands for, or None if the session or its token has ended."""
    with service.database.read() as tx:
        row = _live(tx, secret)
        if row is None or row.key_hash is None or (caller := _caller(tx, service, row, secret)) is None:
            return None
    return Session(caller, row.secret_hash, row.key_hash)


def end(service: Service, session: Session) -> None:
    """Ends a session, so that its cookie no longer signs anyone in."""
    with service.database.write() as tx:
        tx.run(delete(sessions).where(sessions.c.secret_hash == session.secret_hash))


def _store(tx: Transaction, service: Service, token_id: int | None, key_hash: str | None, lifetime_s: int) -> str:
    tx.run(delete(sessions).where(sessions.c.expires_at < tx.now))
    secret = secrets.token_urlsafe(32)
    row = {
        "secret_hash": hashed(secret),
        "key_hash": key_hash,
        "token_id": token_id,
        "token_proof": _proof(service, secret) if token_id is None else None,
        "expires_at": tx.now + lifetime_s,
    }
    tx.run(insert(sessions), row)
    return secret


def _live(tx: Transaction, secret: str) -> AnyRow | None:
    return tx.first(select(sessions).where(sessions.c.secret_hash == hashed(secret), sessions.c.expires_at >= tx.now))


def _caller(tx: Transaction, service: Service, row: AnyRow, secret: str) -> Caller | None:
    if row.token_id is not None:
        return tokens.caller_by_id(tx, row.token_id)
    token = service.settings.token
    if token and secrets.compare_digest(row.token_proof, _proof(service, secret)):
        return tokens.configured_caller(service, token.strip())
    return None


def _proof(service: Service, secret: str) -> str:
    """Gives a hash that ties a session to the configured token.

    It is keyed, since a person may have chosen that token, and a plain hash would let it be guessed.
    """
    return hmac.new(secret.encode(), hashed((service.settings.token or "").strip()).encode(), "sha256").hexdigest()
