import json
from base64 import b64encode

import pytest

from hexrig.abilities import all_abilities
from hexrig.files import Manifest
from hexrig.work import Lease
from tests.service.ops.test_retention import age, free
from tests.service.submit.test_own_cases import blob, refusal, uploaded

CODE = b"GAIN = 2\n"


@pytest.fixture(autouse=True)
def _worker_of_today(request):
    if "bench" in request.fixturenames:
        bench, holder = request.getfixturevalue("bench"), {"holder": "new", "abilities": sorted(all_abilities())}
        bench.claim = lambda: (lease := bench.post("/leases", holder)) and Lease.model_validate(lease)


def with_files(bench, files):
    manifest = {"files": {path: uploaded(bench, data) for path, data in files.items()}}
    return {"id": "net", "source": "import mynet", "files": uploaded(bench, json.dumps(manifest).encode())}


def test_the_service_names_what_it_lacks_or_holds_damaged_and_takes_parcels(bench):
    kept, damaged, new = uploaded(bench, b"kept"), uploaded(bench, b"good"), blob(b"new")
    bench.service.artifacts.storage.write({damaged["digest"]: b"evil"})
    assert bench.post("/uploads/missing", {"blobs": [kept, damaged, new]}) == {"blobs": [damaged, new]}
    forged = bench.http.post("/uploads/parcel", json={"contents": {new["digest"]: b64encode(b"old").decode()}})
    assert forged.status_code == 422
    bench.post("/uploads/parcel", {"contents": {blob(d)["digest"]: b64encode(d).decode() for d in (b"good", b"new")}})
    assert bench.http.post("/artifacts/parcel", json={"blobs": [new, kept, damaged]}).content == b"newkeptgood"


def test_a_bad_manifest_is_refused(bench):
    bad_paths = {"../x.py": "leaves", "/etc/x": "leaves", "a//b": "plain", "a\\b": "backslash", "n" * 256: "too long"}
    for path, message in bad_paths.items():
        assert message in refusal(bench, with_files(bench, {path: CODE}))
    assert "'a' is both a file and a folder" in refusal(bench, with_files(bench, {"a": CODE, "a/b/c": CODE}))

    def listing(content):
        return refusal(bench, {"id": "net", "source": "", "files": uploaded(bench, json.dumps(content).encode())})

    assert "cases[0].files: store 'w.pt', of 3 bytes, first" in listing({"files": {"w.pt": blob(b"new")}})
    assert "more than 8 GB" in listing({"files": {"w.pt": blob(CODE) | {"size": 2**34}}})
    assert "more than 20,000 files" in listing({"files": {str(n): blob(CODE) for n in range(20_001)}})
    assert "this is no manifest" in listing(["mynet"])


def test_only_the_same_files_are_answered_from_an_old_result(bench):
    def reused(files):
        job = bench.submit(cases=[with_files(bench, files)])
        bench.work()
        return bench.results(job)[0]["reused"]

    edits = [{"mynet.py": CODE}, {"mynet.py": CODE}, {"mynet.py": b"GAIN = 3\n"}, {"other.py": CODE}]
    assert [*map(reused, edits)] == [False, True, False, False]


def test_a_worker_of_the_first_release_gets_no_case_with_files(bench):
    bench.submit(cases=[with_files(bench, {"mynet.py": CODE})])
    assert bench.post("/leases", {"holder": "old"}) is None
    assert bench.claim().batch.case.files


def test_files_stay_while_they_are_needed_and_a_rerun_says_when_one_is_lost(bench):
    job = bench.submit(cases=[with_files(bench, {"mynet.py": CODE})])
    bench.work()
    age(bench)
    free(bench)
    result = bench.results(job)[0]["id"]
    assert bench.http.get(f"/results/{result}/repro.zip").is_success
    bench.service.artifacts.storage.remove([blob(CODE)["digest"]])
    assert "submit it again" in bench.http.post(f"/jobs/{job}/rerun").text
    assert bench.http.get(f"/results/{result}/repro.zip").status_code == 404


@pytest.mark.parametrize(
    ("paths", "modules"),
    [
        ("net/__init__.py net/sub/__init__.py tool.py data/a.txt my-tool.py", {"net": ".", "tool": "."}),
        ("src/net/layers.py src/notes.txt", {"src": ".", "net": "src"}),
        ("libs/net/__init__.py", {"libs": ".", "net": "libs"}),
        ("tests/timm/__init__.py tests/test_a.py", {"tests": "."}),
    ],
)
def test_modules_are_imported_from_the_top_from_src_and_from_folders_of_packages(paths, modules):
    assert Manifest(files=dict.fromkeys(paths.split(), blob(CODE))).modules() == modules


def test_the_cells_page_lists_the_files_as_text(bench):
    job = bench.submit(cases=[with_files(bench, {"net/<b>.py": CODE})])
    bench.work()
    page = bench.http.get(f"/ui/results/{bench.results(job)[0]['id']}").text
    assert "net/&lt;b&gt;.py" in page
    assert "1 file, 9 Bytes" in page
