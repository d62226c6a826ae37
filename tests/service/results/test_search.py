import csv
import io
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from hexrig.abilities import all_abilities
from hexrig.client import Client, NotFoundError, ResultFilter
from hexrig.graph import Graph, Node, Quantization
from hexrig.observation import Output, Reference, Sample, TensorType
from hexrig_cli.main import app
from tests.evidence import SIGNAL
from tests.service.results.test_standings import run

FILE_CASE = {"id": "=net [1]", "source": "import torch"}


@pytest.fixture
def client(bench):
    with Client("http://127.0.0.1", "unused") as client:
        client._http.close()
        client._http, own = bench.http, client._http
        yield client
        client._http = own


@pytest.fixture
def stored(bench):
    """The ids of four results of four jobs. The second replaces the first."""
    ids = [run(bench, -SIGNAL)["id"], run(bench, labels={"who": "me"})["id"]]
    ids.append(run(bench, -SIGNAL, cases=["fusion/conv/relu"], precisions=["8a8w"], socs=["SM8550"])["id"])
    graph = Graph(nodes=[Node(name="x", op="input"), Node(name="pool", op="aten.max_pool2d.default")])
    job = bench.submit(
        cases=[FILE_CASE | {"expect": {"task": "embedding", "metrics": {"embedding_cosine": {"min": 0.5}}}}]
    )
    compiled = bench.evidence.compiled(exported_graph=bench.evidence.blob(graph.model_dump_json()))
    bench.work(compiled=compiled, abilities=sorted(all_abilities()))
    return [*ids, bench.results(job)[0]["id"]]


def test_results_are_found_across_jobs_by_each_filter(client, stored):
    old, mul, conv, net = stored
    for fields, ids in [
        ({}, [mul, conv, net]),
        ({"all_runs": True}, stored),
        ({"select": "soc:sm8550"}, [conv]),
        ({"select": "label:who=me"}, [mul]),
        ({"case": ["op/*", FILE_CASE["id"]]}, [mul, net]),
        ({"case": ["suite:fusions"]}, [conv]),
        ({"op": ["conv2d"]}, [conv]),
        ({"op": ["torch.ops.aten.mul", "Max-Pool2d"]}, [mul, net]),
        ({"op": ["conv", "input", "default"]}, []),
        ({"verdict": [" Failing"]}, [conv]),
        ({"verdict": ["mismatch"], "op": ["mul"], "all_runs": True}, [old]),
        ({"precision": ["FP16"]}, [mul, net]),
    ]:
        assert [each.id for each in client.find_results(ResultFilter(**fields))] == ids, fields


def test_pages_and_csv_hold_every_result_and_bad_filters_are_named(bench, stored):
    first = bench.get("/results", all_runs=True, limit=3)
    second = bench.get(first["next"])
    assert ([each["id"] for each in first["items"] + second["items"]], second["next"]) == (stored, None)
    rows = list(csv.DictReader(io.StringIO(bench.http.get("/results?format=csv&limit=1").text)))
    assert [int(row["result"]) for row in rows] == stored[1:]
    assert (rows[2]["case"], rows[2]["task.embedding_cosine"], rows[1]["cosine"]) == ("'=net [1]", "1.0", "-1.0")
    assert [row["metrics.embedding_cosine.program"] for row in rows] == ["", "", "1.0"]
    refusals = {"verdict=mismach": "nearest: mismatch", "cases=x": "nearest: case", "select=sdk": "is not KIND:VALUE"}
    for query, message in refusals.items():
        answer = bench.http.get(f"/results?{query}")
        assert (answer.status_code, message in answer.text) == (422, True), answer.text


def test_command_writes_the_results(client, stored, monkeypatch, tmp_path):
    monkeypatch.setenv("HEXRIG_URL", "http://127.0.0.1")
    monkeypatch.setenv("HEXRIG_TOKEN", "unused")
    monkeypatch.setattr(
        Client, "_request", lambda _, method, path, params=None, **__: client._http.get(path, params=params)
    )
    arguments = [
        "results",
        "sdk:2.51",
        "--verdict",
        "pass,fallback",
        "--label",
        "who=me",
        "--json",
        tmp_path / "r.json",
    ]
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert "op/mul/scalar" in done.output, done.exception
    assert [each["id"] for each in json.loads((tmp_path / "r.json").read_text())["results"]] == [stored[1]]


def test_tensors_come_in_their_shapes_and_the_programs_are_dequantized(bench, client):
    tensor, stored_as = bench.evidence.tensor, Quantization(scale=0.5, zero_point=4, quant_min=0, quant_max=255)
    transposed = tensor(SIGNAL.T).model_copy(update={"shape": SIGNAL.shape, "dim_order": (1, 0)})
    compiled = bench.evidence.compiled(
        samples=[
            Sample(
                inputs=[transposed],
                references=[Reference(float_value=tensor(SIGNAL + n), quantized_value=tensor(-SIGNAL))],
            )
            for n in range(11)
        ],
        outputs=[Output(name="output", op="aten.mul.Tensor", position=1, stored_as=stored_as)],
        program_outputs=[TensorType(dtype=dtype, shape=SIGNAL.shape) for dtype in ("float32", "uint8")],
    )
    outputs = [(tensor(SIGNAL), tensor(np.full(SIGNAL.shape, n, np.uint8))) for n in range(11)]
    job, lease = bench.submit(precisions=["8a8w"]), bench.claim()
    cell = lease.batch.targets[0].cell
    bench.report(lease, (cell, compiled), (cell, bench.evidence.executed(outputs=outputs)))

    found = client.tensors(bench.results(job)[0]["id"])
    assert np.array_equal(found.inputs, [[SIGNAL]] * 11)
    assert np.array_equal(found.float, [[SIGNAL + n] for n in range(11)])
    assert np.array_equal(found.quantized, [[-SIGNAL]] * 11)
    assert [output[0, 0] for (output,) in found.program] == [(n - 4) / 2 for n in range(11)]
    assert np.array_equal(client.tensors(cell, samples=[10]).float, [[SIGNAL + 10]])
    assert "has 11 samples" in bench.http.get(f"/results/{cell}/tensors.npz?sample=11").text
    bench.service.artifacts.storage.remove([transposed.data.digest])
    with pytest.raises(NotFoundError, match="freed as old"):
        client.tensors(cell)


def test_cell_that_was_only_compiled_has_no_outputs_of_the_program(bench, client):
    found = client.tensors(run(bench, run_on="none")["id"])
    assert (len(found.float), found.quantized, found.program) == (1, [], [])
