"""What a decoding loop needs of the runner: best tokens, caches, passes and shards. They run under the sanitizers."""

import numpy as np
import pytest

from tests.runner.building import sanitized_runner
from tests.runner.running import Runner, call

pytestmark = pytest.mark.real

NAN, INF = float("nan"), float("inf")
CHANNELS_LAST = [0, 2, 3, 1]


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path, sanitized_runner(), ASAN_OPTIONS="detect_leaks=0")


def best(row, of_call=0):
    """Gives a call whose output is the best token of a row."""
    return call("token", {"call": of_call, "output": 0, "best_of_row": row, "dtype": "int32", "sizes": [1, 1]})


def tokens_of(ran):
    return [outputs[0][0][0] for outputs in ran.outputs()[1:]]


def write(at, cache=0):
    return [{"output": 0, "cache": cache, "at": at}]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_best_token_is_the_first_highest_and_never_a_nan_beside_a_number(runner, dtype):
    scores = np.array([[[-3, -1, -1, -2], [NAN, 1, NAN, 2], [NAN, NAN, -INF, -INF], [NAN] * 4]], "float32")
    # A bfloat16 is the upper half of a float32.
    stored = (scores.view("uint32") >> 16, "uint16") if dtype == "bfloat16" else (scores, dtype)
    ran = runner.run(call(dtype, runner.tensor(*stored) | {"dtype": dtype}, save=[]), *map(best, (0, 1, 2, 3, -3)))
    assert tokens_of(ran) == [1, 3, 2, 0, 3]


@pytest.mark.parametrize(
    ("dtype", "row"),
    [("int8", [-1, 0, 127, -128]), ("uint16", [1, 32767, 40000, 0]), ("int64", [0, 2**60, 2**60 + 1, 5])],
)
def test_integer_scores_are_compared_as_they_are(runner, dtype, row):
    assert tokens_of(runner.run(call(dtype, runner.tensor([[row] * 4], dtype)), best(-1))) == [2]


def test_best_token_has_the_type_that_is_asked_for(runner):
    token = {"call": 0, "output": 0, "best_of_row": 0, "dtype": "int64", "sizes": []}
    assert runner.run(call("forward", runner.tensor([1, 2, 3])), call("rank_0", token)).outputs()[1] == [2 + 1]


def test_rows_and_entries_are_the_tensors_own_whatever_its_dim_order(runner):
    image = np.random.default_rng(0).permutation(24).reshape(1, 2, 3, 4)
    given, start = runner.tensor(image, dim_order=CHANNELS_LAST), runner.tensor(np.zeros((1, 2, 3, 6))) | {"dim": 3}
    assert (
        tokens_of(runner.run(call("channels_last", given), *map(best, range(6)))) == image.argmax(-1).ravel().tolist()
    )
    ran = runner.run(
        call("channels_last", given, writes=write(1)), call("image", {"cache": 0, "length": 4}), caches=[start]
    )
    assert ran.outputs()[1] == [np.concatenate([np.zeros((1, 2, 3, 1)), 2 * image[..., :3]], -1).tolist()]


@pytest.mark.parametrize(("rows", "row"), [(2, 2), (2, -3), (0, 0)])
def test_row_that_the_output_lacks_fails_its_call(runner, rows, row):
    assert runner.run(call("dynamic", runner.tensor(np.ones((rows, 2)))), best(row)).failure == (1, "input", 0)


def test_cache_gives_its_first_entries_as_they_were_before_the_call(runner):
    start, new = np.arange(24).reshape(2, 4, 3), -np.arange(12).reshape(2, 2, 3)
    ran = runner.run(
        call("entries", runner.tensor(new), writes=write(1, cache=1)),
        *(call("entries", {"cache": 1, "length": length}) for length in (4, 2, 0)),
        call("entries", {"cache": 1, "length": 1}, writes=write(3, cache=1) + write(0)),
        *(call("entries", {"cache": cache, "length": 4}) for cache in (0, 1)),
        caches=[runner.tensor(values) | {"dim": 1} for values in (np.zeros_like(start), start)],
    )
    written = np.concatenate([start[:, :1], new, start[:, 3:]], 1)
    other = np.concatenate([start[:, :1], np.zeros((2, 3, 3))], 1)
    expected = [new, written, written[:, :2], written[:, :0], start[:, :1], other, written[:, [0, 1, 2, 0]]]
    assert ran.outputs() == [[each.tolist()] for each in expected]


@pytest.mark.parametrize(
    ("shape", "dtype", "at"),
    [((2, 4, 3), "float32", 3), ((2, 4, 3), "int32", 0), ((2, 4, 2), "float32", 0), ((2, 4), "float32", 0)],
)
def test_output_that_does_not_fit_its_cache_fails_its_call(runner, shape, dtype, at):
    start = runner.tensor(np.zeros(shape), dtype) | {"dim": 1}
    ran = runner.run(call("entries", runner.tensor(np.ones((2, 2, 3))), writes=write(at)), caches=[start])
    assert (ran.failure, "does not fit the cache" in ran.results["error"]["message"]) == ((1, "input", 0), True)


def test_each_pass_starts_with_fresh_caches_but_methods_keep_their_state(runner):
    x = runner.tensor([1, 2, 3])
    calls = call("forward", {"cache": 0, "length": 3}, writes=write(0)), call("total", x, repeats=2)
    ran = runner.run(*calls, caches=[x | {"dim": 0}], warm_up_passes=2, passes=3)
    assert ran.outputs() == [[[2, 3, 4]], [[10, 20, 30]]]
    first, second = ran.results["calls"]
    assert [(len(each["times_ms"]), len(each["whole_ms"])) for each in (first, second)] == [(3, 3), (6, 3)]
    assert all(0 < run < whole for run, whole in zip(first["times_ms"], first["whole_ms"], strict=True))


def test_op_between_shards_copies_a_tensor_of_any_size(runner):
    ran = runner.run(*(call("shards", runner.tensor(np.ones((rows, 2)))) for rows in (1, 4, 0)))
    assert ran.outputs() == [[[[4, 4]] * rows] for rows in (1, 4, 0)]
