"""Small git repositories."""

import subprocess

IDENTITY = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]


def git(root, *arguments):
    return subprocess.run(["git", "-C", root, *IDENTITY, *arguments], check=True, capture_output=True, text=True).stdout


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).unlink() if text is None else (root / name).write_text(text)


def commit(root, files, branch=None):
    if branch:
        git(root, "checkout", "-b", branch)
    write(root, files)
    git(root, "add", "--all")
    git(root, "commit", "--message", "A change")
    return git(root, "rev-parse", "HEAD").strip()


def repository(root, files):
    root.mkdir()
    git(root, "init", "--initial-branch", "main")
    commit(root, files)
    return root
