"""Asks git about a checkout of ExecuTorch."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hexrig.errors import InputError

MAIN_BRANCHES = ("upstream/main", "origin/main", "main")


@dataclass(frozen=True)
class Checkout:
    """A git checkout of ExecuTorch. It is only ever read."""

    root: Path

    def _git(self, *arguments: str) -> bytes | None:
        try:
            done = subprocess.run(["git", "-C", self.root, *arguments], capture_output=True, check=False)
        except OSError:
            return None
        return None if done.returncode else done.stdout

    def _line(self, *arguments: str) -> str | None:
        return (self._git(*arguments) or b"").decode(errors="replace").strip() or None

    def commit(self, revision: str = "HEAD") -> str | None:
        """Gives the hash of a revision, or None if git does not know it."""
        return self._line("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def commit_since(self, moment: float) -> str | None:
        """Gives HEAD's hash if HEAD has not moved since `moment`, and else None."""
        moved = re.search(r"@\{(\d+)\}", self._line("log", "-g", "-1", "--format=%gd", "--date=unix", "HEAD") or "")
        return self.commit() if moved and int(moved[1]) <= moment else None

    def base(self, revision: str | None) -> str:
        """Gives the commit to compare with: `revision`, or without one, where the checkout left the main branch."""
        if (head := self.commit()) is None:
            raise InputError(f"git finds no commit in {self.root}", "--patched")
        if revision is None:
            return next(filter(None, (self._line("merge-base", "HEAD", branch) for branch in MAIN_BRANCHES)), head)
        if (commit := self.commit(revision)) is None:
            raise InputError(f"for a checkout it is a git revision, and {self.root} has no {revision!r}", "--base")
        return commit

    def changed_since(self, commit: str) -> list[PurePosixPath]:
        """Lists the files that differ from a commit, also those that have not been committed or even added."""
        tracked = self._git("diff", "--name-only", "--no-renames", "--relative", "-z", commit, "--")
        untracked = self._git("ls-files", "--others", "--exclude-standard", "-z")
        if tracked is None or untracked is None:
            raise InputError(f"git cannot compare {self.root} with {commit}", "--patched")
        return sorted({PurePosixPath(os.fsdecode(name)) for name in (tracked + untracked).split(b"\0") if name})

    def commits_between(self, first: str, last: str) -> list[str]:
        """Lists the commits that lead from one to another, oldest first and with both ends. A merge counts as one."""
        if self._git("merge-base", "--is-ancestor", first, last) is None:
            raise InputError(f"{first[:10]} is not an ancestor of {last[:10]}", "--good")
        return [first, *(self._line("rev-list", "--first-parent", "--reverse", f"{first}..{last}") or "").split()]

    def changed_between(self, first: str, last: str) -> list[PurePosixPath]:
        """Lists the files that differ between two commits."""
        names = self._git("diff", "--name-only", "--no-renames", "--relative", "-z", first, last, "--") or b""
        return [PurePosixPath(os.fsdecode(name)) for name in names.split(b"\0") if name]

    def title_of(self, commit: str) -> str:
        """Gives a commit's short hash and the first line of its message."""
        return f"{commit[:10]} {self._line('log', '-1', '--format=%s', commit, '--') or ''}".strip()

    def file_at(self, commit: str, path: PurePosixPath) -> bytes | None:
        """Gives a file's content at a commit, or None if it did not exist then."""
        return self._git("cat-file", "blob", f"{commit}:./{path}")

    def file_now(self, path: PurePosixPath) -> bytes | None:
        """Gives a file's content on disk, or None if it does not exist."""
        return (self.root / path).read_bytes() if (self.root / path).is_file() else None
