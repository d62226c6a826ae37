import hashlib
import io

import numpy as np
import pytest

from hexrig_service.api.routes import uploads
from tests.service.stored_files import is_stored

PROGRAM = b"....ET12 and the rest"
KERNELS = {
    "id": "my/conv-$k",
    "op": "aten.conv2d.default",
    "args": [{"shape": [1, 2, 12, 12]}, {"shape": [2, 2, "$k", "$k"], "constant": True}],
    "grid": {"k": list(range(1, 12))},
}


def arrays():
    file = io.BytesIO()
    np.savez(file, np.ones(3))
    return file.getvalue()


def blob(data):
    return {"digest": hashlib.sha256(data).hexdigest(), "size": len(data)}


def uploaded(bench, data):
    assert bench.http.put(f"/uploads/{blob(data)['digest']}", content=data).status_code == 204
    return blob(data)


def refusal(bench, *cases, **fields):
    response = bench.http.post("/jobs", json={"cases": cases} | fields)
    assert response.status_code == 422
    assert bench.get("/jobs")["items"] == []
    return response.json()["detail"]


def test_a_grid_becomes_a_case_for_each_point(bench):
    job = bench.submit(cases=[KERNELS])
    bench.work()
    assert {result["case"] for result in bench.results(job)} == {f"my/conv-{k}" for k in range(1, 12)}


def test_a_faulty_point_is_named(bench):
    detail = refusal(bench, KERNELS | {"grid": {"k": [1, -2]}})
    assert detail.startswith("cases[0].args[1].shape[2]: ")
    assert detail.endswith("(in my/conv-neg2)")


def test_grids_past_the_limit_on_cells_are_refused_unexpanded(bench):
    huge = KERNELS | {"grid": {name: list(range(1000)) for name in "kab"}}
    assert "2,000,000,000 cells, and the limit is 200,000" in refusal(bench, huge)


def test_a_grid_that_multiplies_a_long_value_is_refused(bench):
    case = KERNELS | {"args": [{"values": [0.5] * 100_000}, "$k"], "grid": {"k": list(range(1000))}}
    assert "expand to over 64 MB" in refusal(bench, case)


def test_a_case_must_be_uploaded_first_and_be_what_it_says(bench):
    npz = uploaded(bench, arrays())
    case = {"id": "net", "pte": blob(PROGRAM), "inputs": npz, "outputs": npz}
    assert "cases[0].pte: store this file first, with PUT /uploads/" in refusal(bench, case)
    uploaded(bench, PROGRAM)
    assert "cases[0].pte: this is not an ExecuTorch program" in refusal(bench, case | {"pte": npz})
    assert "cases[0].outputs: this is not a whole .npz" in refusal(bench, case | {"outputs": blob(PROGRAM)})
    assert "cases[0].pt2: this is not a whole .pt2" in refusal(bench, {"id": "net", "pt2": npz, "inputs": npz})
    assert bench.job(bench.submit(cases=[case]))["cells"] == 1


@pytest.mark.parametrize("body", [lambda: PROGRAM, lambda: iter([PROGRAM[:9], PROGRAM[9:]])], ids=["sized", "chunked"])
def test_an_upload_past_the_limit_is_refused(bench, monkeypatch, body):
    monkeypatch.setattr(uploads, "MAX_BYTES", 10)
    assert bench.http.put(f"/uploads/{blob(PROGRAM)['digest']}", content=body()).status_code == 413
    assert not is_stored(bench, blob(PROGRAM)["digest"])


def test_models_count_as_code_and_grids_do_not(bench):
    token = bench.post("/tokens", {"name": "ci", "scopes": ["read", "submit"]})
    headers = {"Authorization": f"Bearer {token['secret']}"}
    npz, program = uploaded(bench, arrays()), uploaded(bench, PROGRAM)
    cases = [
        KERNELS,
        {"id": "a", "pt2": npz, "inputs": npz},
        {"id": "a", "pte": program, "inputs": npz, "outputs": npz},
    ]
    statuses = [bench.http.post("/jobs", json={"cases": [case]}, headers=headers).status_code for case in cases]
    assert statuses == [202, 403, 403]
    assert bench.http.put(f"/uploads/{program['digest']}", content=PROGRAM, headers=headers).status_code == 403
