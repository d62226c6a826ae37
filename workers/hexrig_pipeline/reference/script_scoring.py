"""Calls a scripted case's `metric()` on each call's outputs, and its `decode()` on the best tokens."""

from hexrig_pipeline.case.case_file import CaseError
from hexrig_pipeline.case.metric import NO_LABELS_DIGEST
from hexrig_pipeline.case.scripted_cases import ScriptedCase
from hexrig_pipeline.case.structures import Frame
from hexrig_pipeline.messages.observations import Output, ReferenceScores, Sample, Scores
from hexrig_pipeline.messages.tensors import Tensor
from hexrig_pipeline.process.outbox import Outbox
from hexrig_pipeline.process.state import encodable, message_of
from hexrig_pipeline.reference.scoring import Scorer
from hexrig_pipeline.scripts import best_token

MAX_TEXT_CHARS = 20_000


class ScriptScorer:
    """Scores the float modules, the quantized graphs and the program. A case may lack either hook."""

    def __init__(self, case: ScriptedCase, frames: dict[str, Frame], outbox: Outbox) -> None:
        self._case = case
        self._outbox = outbox
        self._scorer = case.metric and Scorer([frames[call.method] for call in case.script.calls], case.metric, outbox)

    def of_float(self, samples: list[Sample], tokens: list[int]) -> ReferenceScores:
        """Scores the float modules. A hook that fails even there makes the case invalid."""
        scores: ReferenceScores = {"of_float": {"figures": {}}, "labels_digest": NO_LABELS_DIGEST}
        scores = self._scorer.of_float(samples) if self._scorer else scores
        if self._case.text:
            scores["of_float"]["text"] = self._text(tokens)
        return scores

    def of_quantized(self, samples: list[Sample], tokens: list[int]) -> Scores:
        """Scores the quantized graphs."""
        return self._with_text(self._scorer.of_quantized(samples) if self._scorer else {"figures": {}}, tokens)

    def of_program(self, outputs: dict[str, list[Output]], results: list[list[Tensor]]) -> Scores:
        """Scores a run. `results` holds all of the program's outputs for each call."""
        script = self._case.script
        of_calls = [outputs[call.method] for call in script.calls]
        rows = [(results[best.call][of_calls[best.call][best.output]["position"]], best.row) for best in script.choices]
        tokens = [best_token(self._outbox.read_tensor(scores), row) for scores, row in rows]
        return self._with_text(self._scorer.of_calls(of_calls, results) if self._scorer else {"figures": {}}, tokens)

    def _with_text(self, scores: Scores, tokens: list[int]) -> Scores:
        if self._case.text:
            try:
                scores["text"] = self._text(tokens)
            except Exception as error:  # noqa: BLE001 - a wrong program may choose a token that has no text
                scores["text"] = f"(decode() raised {message_of(error)})"
        return scores

    def _text(self, tokens: list[int]) -> str:
        assert self._case.text
        if not isinstance(text := self._case.text(list(tokens)), str):
            raise CaseError(f"decode() must give a string, not {type(text).__name__}")
        return encodable(text[:MAX_TEXT_CHARS])
