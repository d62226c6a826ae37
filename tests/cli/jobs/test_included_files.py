import os
from pathlib import Path

import pytest

from hexrig import files
from hexrig.errors import InputError
from hexrig_cli.jobs.case_arguments import case_arguments

TREE = ("net/__init__.py", "net/é.py", "w/a.pt", "w/b [1].pt", "w/old/c.pt", "w/notes.txt")
JUNK = (".git/HEAD", ".env", "net/__pycache__/x.pyc", "env/pyvenv.cfg", "env/lib/big.pt", "build/CACHEDIR.TAG")


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in (*TREE, *JUNK):
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    (tmp_path / "project/env/python").symlink_to("/usr/bin/env")
    (tmp_path / "secret").write_text("outside")
    monkeypatch.chdir(tmp_path)
    return Path("project")


def sent(*arguments, include=None):
    """The paths in the first case's manifest."""
    given = case_arguments(map(str, arguments), include)
    blob = given.entries[0].get("files")
    return sorted(files.Manifest.read(given.uploads.contents[blob]).files) if blob else []


def case(project, text):
    (project / "case.py").write_text(f"{text}\n")
    return project / "case.py"


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ('files = ["net", "w/*.pt"]', TREE[:4]),
        ('files: tuple = ("./net/", " w\\\\a.pt")', TREE[:3]),
        ('files = "**/*.pt"', TREE[2:5]),
        ('files = ["w/b [1].pt", "w/../.env"]', ("w/b [1].pt", ".env")),
        ('files = ["."]', TREE),
        ('files = ["w/a.pt"]\nprint(files)', ("w/a.pt",)),
        ("files = []", ()),
        ('files = ["/data/a.png", "config.json"]\nprint(files)', ()),
        ("files = sorted(os.listdir())\nprint(files)", ()),
    ],
)
def test_files_names_folders_files_and_globs_unless_it_is_the_cases_own_variable(project, text, paths):
    assert sent(case(project, text)) == sorted(paths)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('files = ["../secret"]', "leaves the case's folder"),
        ('files = ["../*"]', "leaves the case's folder"),
        ('files = ["/etc/passwd"]', "leaves the case's folder"),
        ('files = ["nett"]', "unknown file or folder 'nett'; nearest: net"),
        ('files = ["w/*.pth"]', "matches no file"),
        ('files = [""]', "is no path"),
        ('files = ["net", 1]', "line 1: must be one plain list"),
        ('files = ["net"]\nfiles += ["w"]', "line 2: must be one plain list"),
        ('files = [Path("net")]', "line 1: must be one plain list"),
    ],
)
def test_a_bad_entry_is_refused(project, text, message):
    with pytest.raises(InputError, match=message):
        sent(case(project, text))


@pytest.mark.parametrize(
    ("target", "message"),
    [("../../secret", "leaves the case's"), ("../..", "leaves the case's"), ("no", "not there"), (".", "holds it")],
)
def test_a_link_that_leaves_breaks_or_loops_is_refused(project, target, message):
    (project / "net/link").symlink_to(target)
    with pytest.raises(InputError, match=message):
        sent(case(project, 'files = ["net"]'))


def test_a_link_inside_is_sent_as_its_files_and_a_pipe_is_passed_over(project):
    (project / "best").symlink_to("w/old")
    os.mkfifo(project / "w/old/pipe")
    assert sent(case(project, 'files = ["best"]')) == ["best/c.pt"]


def test_a_pointer_of_git_lfs_is_refused(project):
    (project / "w/a.pt").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    with pytest.raises(InputError, match="git lfs pull"):
        sent(case(project, 'files = ["w"]'))


def test_limits_are_checked_before_anything_is_read(project, monkeypatch):
    os.truncate(project / "w/a.pt", 2**40)
    with pytest.raises(InputError, match="more than 8 GB"):
        sent(case(project, 'files = ["w"]'))
    monkeypatch.setattr(files, "MAX_FILES", 1)
    with pytest.raises(InputError, match="more than 1 files"):
        sent(case(project, 'files = ["net"]'))


def test_include_starts_where_it_was_typed_or_else_at_the_case(project):
    path = case(project, "")
    assert sent(path, include=["project/net", "w/a.*", str(project.resolve() / "w/old")]) == [*TREE[:3], TREE[4]]
    with pytest.raises(InputError, match="leaves the case's folder"):
        sent(path, include=["secret"])
    with pytest.raises(InputError, match=r"--include.*there is none"):
        sent("suite:smoke", include=["project/net"])


def test_a_job_file_includes_files(project):
    case(project, "")
    Path("job.yaml").write_text("include: project/net\ncases: [project/case.py]")
    assert sent("job.yaml") == list(TREE[:2])
    (project / "job.yaml").write_text("- {id: inline, source: 'import net', files: [net]}")
    assert sent(project / "job.yaml") == list(TREE[:2])
