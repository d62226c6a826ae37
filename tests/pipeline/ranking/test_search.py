"""The search for recipes, on a model whose parts' noises add up."""

from hexrig.recipe import Recipe
from hexrig_pipeline.ranking.losses import as_db, joined, noisiest
from hexrig_pipeline.ranking.search import OutOfTimeError, Search

SIXTEEN_BITS = 2**-16
ACTIVATIONS = {"body.0/aten.add": 1e-5, "body.1/aten.add": 2e-3, "body.2/aten.add": 1e-5, "head/aten.linear": 0.5}


class Model:
    def __init__(self, weights_noise=1e-6, trials=100):
        self.weights_noise, self.trials = weights_noise, trials

    def losses(self, changes, within=None):
        raised = [rule.partition(":")[0] for rule in changes.get("module_precisions", ())]
        noises = {
            (unit, "activations"): noise * SIXTEEN_BITS
            if changes.get("precision") == "16a8w" or unit.startswith(tuple(raised))
            else noise
            for unit, noise in ACTIVATIONS.items()
        }
        noises["head/aten.linear", "weights"] = 1e-6 if changes.get("per_channel_linear") else self.weights_noise
        return [
            {"unit": unit, "tensors": tensors, "noise": noise, "readers": [], "ops": 1}
            for (unit, tensors), noise in noises.items()
        ]

    def rung(self, changes):
        if (trials := self.trials) == 0:
            raise OutOfTimeError
        self.trials = trials - 1
        return {"changes": changes, "sqnr_db": as_db(sum(e["noise"] for e in self.losses(changes))), "metrics": {}}

    def mask_ops(self):
        return []

    def can_use(self, option, value):
        return True


def ranking_of(model):
    kept = []
    Search(model, Recipe(precision="8a8w").with_defaults(), 20.0, kept.append).run()
    return kept[-1]


def test_only_the_modules_that_lose_most_get_more_bits():
    ranking = ranking_of(Model())
    assert [rung["changes"] for rung in ranking["rungs"]] == [
        {"module_precisions": ["head:16a8w"]},
        {"module_precisions": ["body.1:16a8w", "head:16a8w"]},
        {"precision": "16a8w"},
    ]
    assert ranking["sensitivities"][0] == {"modules": "head/aten.linear", "tensors": "activations", "sqnr_db": 3.01}
    assert ranking["is_complete"]


def test_option_whose_gain_is_lost_in_the_noise_of_few_bits_is_found_with_more():
    rungs = ranking_of(Model(weights_noise=0.02))["rungs"]
    assert len(rungs) == 3
    assert all(rung["changes"]["per_channel_linear"] for rung in rungs)


def test_search_that_runs_out_of_time_keeps_its_rungs():
    whole = Model()
    ranking_of(whole)
    ranking = ranking_of(Model(trials=100 - whole.trials - 1))
    assert (len(ranking["rungs"]), ranking["is_complete"]) == (2, False)


def test_fewest_losses_are_picked_and_named_by_their_outermost_module():
    assert [each["noise"] for each in noisiest([{"noise": n} for n in (0.004, 0.5, 0.008)], 20)] == [0.5, 0.008]
    units = ["a.b/aten.add", "a.b/aten.mul", "a.c/aten.add", "./aten.add", "./aten.mul"]
    assert joined(dict.fromkeys(units[:2] + units[4:], "16a8w"), units) == {"a.b": "16a8w", "./aten.mul": "16a8w"}
