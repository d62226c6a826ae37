import json

import pytest

from hexrig.errors import InputError
from hexrig.job import JobRequest
from hexrig_service.submit.submission import submit_in

GOOD = {"cases": ["op/mul/scalar"], "precisions": ["fp16"], "socs": ["SM8650"], "sdks": ["2.51.0"]}
SOURCE = "import torch\nModel = torch.nn.ReLU\ndef inputs():\n    return (torch.randn(4),)\n"


def test_contracts_example_is_accepted(bench):
    request = {
        "name": "pr-1234",
        "cases": [
            "op/mean/dim-none",
            "suite:smoke",
            {"id": "my/mul", "op": "aten.mul.Tensor", "args": [{"shape": [4, 64]}, {"shape": [4, 64]}]},
            {"id": "my/block", "source": SOURCE},
        ],
        "precisions": ["fp16", "8a8w"],
        "socs": ["SM8650"],
        "sdks": ["2.47.0", "2.51.0"],
        "run_on": "emulator",
    }
    in_smoke = [case["id"] for case in bench.get("/cases", limit=10_000)["items"] if "smoke" in case["suites"]]
    response = bench.http.post("/jobs", json=request)
    job = response.json()
    assert (response.status_code, job["state"], job["name"]) == (202, "queued", "pr-1234")
    assert job["cells"] == (len({*in_smoke, "op/mean/dim-none"}) + 2) * 2 * 2
    assert response.headers["location"] == f"/jobs/{job['id']}"


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"socs": ["SM8650", "SM8655"]}, "socs[1]", "SM8650"),
        ({"socs": []}, "socs", "at least 1"),
        ({"sdks": ["2.52.0"]}, "sdks[0]", "2.51.0"),
        ({"sdks": ["2"]}, "sdks[0]", "could be any of"),
        ({"sdks": [2.5]}, "sdks[0]", "in quotes"),
        ({"precisions": ["8a8"]}, "precisions[0]", "8a8w"),
        ({"builds": ["nightly"]}, "builds[0]", "hexrig toolchain add"),
        ({"run_on": "phone"}, "run_on", "'device'"),
        ({"cases": ["op/mean/dim-nine"]}, "cases[0]", "op/mean/dim-none"),
        ({"cases": ["nothing/*"]}, "cases[0]", "unknown case"),
        ({"cases": ["suite:smoky"]}, "cases[0]", "smoke"),
        ({"cases": [{"id": "x", "source": "import torch\ndef f(:\n"}]}, "cases[0].source", "line 2"),
        ({"cases": [{"id": "x", "source": "return 1"}]}, "cases[0].source", "outside function"),
        ({"cases": [{"id": "x", "source": "a\0b"}]}, "cases[0].source", "null bytes"),
        ({"cases": [{"id": "x", "source": "expect = {'min_sqnr': 3}"}]}, "cases[0].expect", "min_sqnr_db"),
        ({"cases": [{"id": "x", "op": "os.system"}]}, "cases[0].op", "aten"),
        ({"cases": [{"id": "x", "op": "aten.relu", "args": [{"shpae": [1]}]}]}, "cases[0].args[0]", "shape"),
        ({"cases": [{"id": "x", "source": SOURCE}, {"id": "x", "source": "1"}]}, "cases[1]", "two different"),
        ({"recipes": [{"precision": "8a8w", "per_chanel_conv": False}]}, "recipes[0]", "per_channel_conv"),
        ({"soc": ["SM8650"]}, "body", "socs"),
        ({"baseline": "sdk:2.47.0"}, "baseline", "no result matches"),
    ],
)
def test_bad_request_names_its_field_and_queues_nothing(bench, change, field, words):
    response = bench.http.post("/jobs", json=GOOD | change)
    problem = response.json()
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
    assert problem["errors"][0]["field"] == field
    assert problem["detail"].startswith(f"{field}: ")
    assert words in problem["detail"]
    assert (bench.get("/jobs")["items"], bench.get("/toolchains")["items"], bench.claim()) == ([], [], None)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b'{"cases": [', 400),
        (b"", 422),
        (b"[]", 422),
        (b"\xff\xfe\xff", 400),
        (b"[" * 100_000, 422),
        (b'{"cases": ["\\ud800"]}', 422),
        (b'{"cases": [{"id": "x", "source": "\\ud800"}]}', 422),
        (b'{"cases": ["op/mul/scalar"], "\\ud800": 1}', 422),
        (b'{"cases": ["op/mul/scalar"], "timeout_s": NaN}', 422),
        (b'{"cases": ["op/mul/scalar"], "name": "a\\u0000b"}', 422),
    ],
    ids=range(10),
)
def test_malformed_body_is_a_problem_document(bench, body, status):
    response = bench.http.post("/jobs", content=body)
    assert (response.status_code, response.json()["status"]) == (status, status)


def test_body_as_curl_and_windows_send_it_is_read(bench):
    body = json.dumps(GOOD, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    response = bench.http.post("/jobs", content=body, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert response.status_code == 202


def test_values_as_people_type_them_mean_one_cell(bench):
    job = bench.submit(socs=["sm8650", " SM8650"], sdks=["2.51", "v2.51.0", "latest"], precisions=["FP16", "fp16"])
    bench.work()
    assert [(r["soc"], r["sdk"], r["precision"]) for r in bench.results(job)] == [("SM8650", "2.51.0", "fp16")]


def test_recipes_with_other_options_are_other_cells(bench):
    recipes = [{"precision": "8a8w", "per_channel_linear": True}, {"precision": "8a8w", "per_channel_conv": True}]
    job = bench.submit(precisions=["8a8w"], recipes=recipes)
    bench.work()
    assert [(r["recipe"], r["options"]) for r in bench.results(job)] == [
        ("8a8w", {}),
        ("8a8w[per_channel_linear=true]", {"per_channel_linear": True}),
    ]


def test_job_over_the_limit_on_cells_is_refused(bench, monkeypatch):
    monkeypatch.setattr("hexrig_service.submit.submission.MAX_CELLS", 3)
    response = bench.http.post("/jobs", json=GOOD | {"socs": ["SM8550", "SM8650"], "sdks": ["2.47.0", "2.51.0"]})
    assert "4 cells, and the limit is 3" in response.json()["detail"]


def test_results_come_in_pages(bench):
    job = bench.submit(socs=["SM8450", "SM8550", "SM8650"], sdks=["2.47.0", "2.51.0"])
    bench.work()
    pages = [bench.get(f"/jobs/{job}/results", limit=4)]
    pages.append(bench.get(pages[0]["next"]))
    assert ([len(page["items"]) for page in pages], pages[1]["next"]) == ([4, 2], None)
    assert pages[0]["items"] + pages[1]["items"] == bench.results(job)


@pytest.mark.parametrize("path", ["/jobs/nothing", "/jobs/a%00b/results", "/results/7", "/no/such/route"])
def test_what_does_not_exist_is_a_404_problem(bench, path):
    response = bench.http.get(path)
    assert (response.status_code, response.headers["content-type"]) == (404, "application/problem+json")


def test_refusal_inside_a_callers_transaction_leaves_the_rest_of_it(bench):
    bench.submit(proven=False)
    bench.prove(bench.claim(), {"2.51.0": bench.evidence.failed("lower")})
    with bench.service.database.write() as tx:
        kept = submit_in(tx, bench.service, JobRequest(**GOOD | {"sdks": ["2.47.0"]}), "a schedule")
        with pytest.raises(InputError, match="does not work"):
            submit_in(tx, bench.service, JobRequest(**GOOD | {"sdks": ["2.48.40", "2.51.0"]}), "a schedule")
    assert bench.job(kept.public_id)["state"] == "queued"
    assert [each["sdk"] for each in bench.get("/toolchains")["items"]] == ["2.47.0", "2.51.0"]
