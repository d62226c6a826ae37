"""A worker gets only the cases that fit its memory."""

import pytest

from hexrig.case import ProgramCase, SourceCase
from hexrig.errors import InputError
from hexrig.inputs.case_file import check_case
from hexrig.observation import Blob

GB = 1024


def needing(gigabytes):
    return {"id": "big", "source": f"memory_gb = {gigabytes}\n"}


def announce(bench, name, gigabytes, slots=2):
    bench.post("/presence", {"name": name, "role": "worker", "slots": slots, "memory_mb": gigabytes and gigabytes * GB})


@pytest.mark.parametrize(
    ("source", "needed_mb"),
    [
        ("memory_gb = 6", 6 * GB),
        ("memory_gb: float = 2.5  # measured", 2560),
        ("# memory_gb = 6", 0),
        ("memory_gb = 80\nprint(memory_gb)", 0),
    ],
)
def test_case_file_states_its_need(source, needed_mb):
    assert check_case(SourceCase(id="x", source=source)).memory_mb == needed_mb


@pytest.mark.parametrize("value", ["'6 GB'", "2 * 3", "0", "True", "1e999", "2,5"])
def test_need_that_is_no_plain_number_is_refused(value):
    with pytest.raises(InputError, match="line 1: must be one plain number"):
        check_case(SourceCase(id="x", source=f"memory_gb = {value}"))


@pytest.mark.parametrize(("size", "needed_mb"), [(2**20, 0), (4 * 2**30, 17 * GB)])
def test_ready_programs_need_follows_from_its_size(size, needed_mb):
    blob = Blob(digest="0" * 64, size=size)

    assert check_case(ProgramCase(id="x", pte=blob, inputs=blob, outputs=blob)).memory_mb == needed_mb


def test_large_case_waits_for_a_claim_with_room_and_holds_no_other_up(bench):
    bench.submit(cases=[needing(12), "op/mul/scalar"])

    small, nothing, large = (bench.claim(memory_mb=gigabytes * GB) for gigabytes in (8, 8, 12))

    assert (small.batch.case.id, small.batch.limits.needed_mb, nothing) == ("op/mul/scalar", 0, None)
    assert (large.batch.limits.needed_mb, large.batch.limits.memory_mb) == (12 * GB, 12 * GB)


@pytest.mark.parametrize(("gigabytes", "targets"), [(2, 1), (3, 2)])
def test_large_case_is_not_split_among_slots_so_it_is_quantized_once(bench, gigabytes, targets):
    announce(bench, "worker", 16)
    bench.submit(cases=[needing(gigabytes)], socs=["SM8550", "SM8650"])

    assert len(bench.claim(memory_mb=16 * GB).batch.targets) == targets


def test_case_that_fits_no_worker_is_refused_with_both_figures(bench):
    announce(bench, "small", 4)
    announce(bench, "middling", 8)

    refusal = bench.http.post("/jobs", json={"cases": [needing(12)], "sdks": ["2.51.0"]})

    assert refusal.is_client_error
    assert "big needs 12 GB of memory, and the largest worker, middling, has 8 GB" in refusal.text
    assert bench.get("/jobs")["items"] == []
    announce(bench, "silent-on-memory", None)
    assert bench.submit(cases=[needing(12)])


def test_case_that_fits_no_worker_that_comes_later_ends_unserved(bench):
    job = bench.submit(cases=[needing(12), "op/mul/scalar"], unserved_timeout_s=0)
    announce(bench, "worker", 8)
    bench.pass_time(0)

    (result,) = bench.results(job)
    assert (result["case"], result["verdict"]) == ("big", "infra_error")
    assert "needs 12 GB of memory" in result["summary"]
