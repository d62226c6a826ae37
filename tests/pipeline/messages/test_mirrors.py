"""Holds the pipeline's typed dicts to the pydantic records of `hexrig` that they mirror."""

import enum
import pkgutil
from importlib import import_module
from typing import Literal, get_args, get_origin, get_type_hints, is_typeddict

import pytest
from pydantic import BaseModel

from hexrig import bit_widths, case, findings, graph, observation, recipe, remedy, script, study, work
from hexrig.triage import front_ends, outline
from hexrig.triage.location import measurements
from hexrig_pipeline import messages
from hexrig_pipeline.messages import definitions, graphs, observations, rankings, requests, scripts, studies, tensors


def namesakes(typed_dicts, records, names):
    return {getattr(typed_dicts, name): getattr(records, name) for name in names.split()}


MIRRORS = {
    **namesakes(tensors, observation, "Blob TensorType Tensor"),
    **namesakes(definitions, case, "TensorSpec OpCall OpCase SourceCase ExportedCase ProgramCase"),
    **namesakes(requests, work, "Execution Scoring Target"),
    **namesakes(observations, observation, "Failure Operand Selection Comparison IntegerOp Reference Sample Output"),
    **namesakes(observations, observation, "HalfLoss Clipping Refusal CpuNode Lowering ToolchainFacts"),
    **namesakes(
        observations,
        observation,
        "CompiledMethod Scores ReferenceScores CompileObservation ExecuteObservation ScoreObservation",
    ),
    **namesakes(observations, bit_widths, "BitWidths ModuleBits"),
    **namesakes(scripts, script, "Given Earlier Best Cached Write Call Cache Script"),
    **namesakes(studies, outline, "Spread Value OutlineNode Outline"),
    **namesakes(studies, measurements, "Distance Clipping NodeError NodeErrors"),
    **namesakes(rankings, study, "Rung Ranking"),
    rankings.Mask: findings.Mask,
    rankings.Sensitivity: remedy.Sensitivity,
    tensors.Quantization: graph.Quantization,
    definitions.Recipe: recipe.Recipe,
    observations.StepReport: work.StepReport,
    studies.DumpProgram: study.DumpProgram,
    graphs.GraphNode: graph.Node,
    graphs.Graph: graph.Graph,
    studies.OnnxFacts: front_ends.OnnxFacts,
    studies.SourceLine: findings.SourceLine,
}
# The worker writes these itself, so mypy checks both ends. The last is only a base of mirrors.
WITHOUT_A_RECORD = {
    *(requests.CaseTask, requests.CompileTask, requests.TrialTask, requests.StudyTask, requests.ExecuteTask),
    *(requests.ScoreTask, requests.Files, requests.FusionRules, requests.PhoneTensors, requests.Plan),
    *(requests.RankTask, requests.FrontEndTask, requests.DrawTask, requests.Request, observations._Observation),
}
ONLY_IN_THE_RECORD = {
    **{kind: {"expect"} for kind in get_args(definitions.Definition)},
    requests.Scoring: {"cell", "soc"},
    # Only a phone needs or gives these.
    requests.Execution: {
        "cell",
        "case",
        "soc",
        "outputs",
        "outputs_by_method",
        "shared_buffer",
        "expected_shapes",
        "intermediate_bytes",
    },
    observations.ExecuteObservation: {"serial", "lost_phone", "beyond_runner", "figures", "timed_run", "dump"},
}
ONLY_IN_THE_DICT = {requests.Target: {"sdk_root"}}
# The pipeline takes any of torch's dtypes, and is only one of the executors.
OTHER_CHOICES = {(definitions.TensorSpec, "dtype"), (observations.ExecuteObservation, "executor")}


def parts(annotation):
    """The records and the fixed values that an annotation names, with a record in the place of its typed dict."""
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    if arguments := get_args(annotation):
        return set().union(*map(parts, arguments))
    if is_typeddict(annotation):
        return {MIRRORS[annotation]}
    if isinstance(annotation, enum.EnumMeta):
        return {member.value for member in annotation}
    return {annotation} if isinstance(annotation, type) and issubclass(annotation, BaseModel) else set()


@pytest.mark.parametrize("typed_dict", MIRRORS, ids=lambda each: each.__name__)
def test_typed_dict_has_the_fields_of_its_record(typed_dict):
    keys, fields = get_type_hints(typed_dict), MIRRORS[typed_dict].model_fields
    assert fields.keys() - keys.keys() == ONLY_IN_THE_RECORD.get(typed_dict, set())
    assert keys.keys() - fields.keys() == ONLY_IN_THE_DICT.get(typed_dict, set())
    shared = [name for name in keys if name in fields and (typed_dict, name) not in OTHER_CHOICES]
    assert {name: parts(keys[name]) for name in shared} == {name: parts(fields[name].annotation) for name in shared}
    assert {name for name in shared if fields[name].is_required()} <= typed_dict.__required_keys__


def test_no_typed_dict_escapes_the_comparison():
    modules = [import_module(each.name) for each in pkgutil.iter_modules(messages.__path__, f"{messages.__name__}.")]
    found = {value for module in modules for value in vars(module).values() if is_typeddict(value)}
    assert found == MIRRORS.keys() | WITHOUT_A_RECORD
