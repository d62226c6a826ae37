"""Finds where the numbers go wrong, as a pure function of each node's errors.

Every sentence quotes the figures of the nodes' table, and a node is marked as bad exactly if a fault names it.
"""

from hexrig.findings import Clipped, Fault, Location, NodeAccuracy
from hexrig.judging.accuracy import Thresholds
from hexrig.observation import Executor
from hexrig.study import PhoneDump
from hexrig.triage.location.htp_faults import HtpFaults
from hexrig.triage.location.measurements import NodeError, NodeErrors
from hexrig.triage.location.quantizer_faults import QuantizerFaults, is_clipped
from hexrig.triage.outline import Outline
from hexrig.triage.wording import listed, phone_named

NOTHING_READ = "The HTP gave no tensor that could be read."
NOTHING_WRONG = "On {} no node that could be read is wrong."
HIDDEN_BY_DUMP = "Dumping stops fusion, which can hide a fault."
OF_TWIN = "The HTP's figures are of a float32 copy, since ExecuTorch can't dump half or bfloat16 tensors."


def locate(
    outline: Outline, errors: NodeErrors, limits: Thresholds, is_quantizers: bool, phone: PhoneDump | None = None
) -> Location:
    """Finds every node at fault, the HTP's before the quantizer's, and gives every node's figures.

    `is_quantizers` says that the quantized graph is already too far from float in PyTorch. `phone` says whose
    tensors the errors are of, unless they are the emulator's.
    """
    htp, quantizer = HtpFaults(outline, errors, limits), QuantizerFaults(outline, errors, limits)
    broken, losses, drift = htp.broken(), quantizer.faults() if is_quantizers else [], htp.drift()
    # Beside a broken node or a poor quantized graph, errors that grow are worth a sentence but no blame.
    faults = [*broken, *losses] or ([drift] if drift else [])
    sentences = [
        htp.summary(broken, is_alone=not losses),
        quantizer.summary(losses) if is_quantizers else None,
        drift.summary if drift else None,
        None if broken else htp.excuse(),
    ]
    where = phone_named(phone.serial, phone.executor) if phone else "the emulator"
    if not any(sentences):
        sentences.append(NOTHING_WRONG.format(where) if htp.has_figures else NOTHING_READ)
    elif phone:
        sentences.append(f"The run's figures are from {where}.")
    if not faults and htp.has_figures:
        sentences.append(HIDDEN_BY_DUMP)
    lead = faults[0] if faults else None
    return Location(
        nodes=_table(outline, errors, faults),
        summary=" ".join(filter(None, [*sentences, OF_TWIN if errors.is_of_twin else None])),
        kind=lead and ("quantizer" if lead.is_quantizers else "own" if lead.is_breakage else "accumulated"),
        first_bad=lead and lead.node,
        suspects=lead.suspects if lead else (),
        threshold_db=limits.min_sqnr_float_db
        if is_quantizers and (not lead or lead.is_quantizers)
        else limits.min_sqnr_db,
        htp_threshold_db=limits.min_sqnr_db,
        faults=tuple(faults),
        sample=errors.sample,
        quantizer_sample=errors.quantizer_sample,
        executor=phone.executor if phone else Executor.EMULATOR,
        serial=phone.serial if phone else None,
    )


def in_context(on_phone: Location, on_emulator: Location | None, failed_on: str | None) -> Location:
    """Adds to a phone's location the emulator's figure for each broken node, and says if another phone had failed."""
    nodes = {node.name: node for node in on_emulator.nodes} if on_emulator else {}
    figures = [
        f"{node.name} is {'wrong too' if node.is_bad else 'not at fault'}, at {node.own_sqnr_db:g} dB"
        for fault in on_phone.faults
        if fault.kind == "own" and (node := nodes.get(fault.node)) and node.own_sqnr_db is not None
    ]
    sentences = (
        on_phone.summary,
        f"On the emulator {listed(figures)}." if figures else None,
        f"The failing run was on {failed_on}, which was not free." if failed_on != on_phone.serial else None,
    )
    return on_phone.model_copy(update={"summary": " ".join(filter(None, sentences))})


def _table(outline: Outline, errors: NodeErrors, faults: list[Fault]) -> tuple[NodeAccuracy, ...]:
    bad = {fault.node for fault in faults}
    rows = []
    for node in outline.nodes:
        if not node.value or node.kind in ("parameter", "buffer"):
            continue
        error = errors.nodes.get(node.name, NodeError())
        clipping = error.clipping if is_clipped(error) else None
        row = NodeAccuracy(
            **dict(outline.place(node.name)),
            partition=error.partition,
            sqnr_db=error.total and error.total.db,
            own_sqnr_db=error.own and error.own.db,
            own_steps=errors.steps(outline, node.name, error.own),
            quantizer_sqnr_db=error.quantizer and error.quantizer.db,
            cost_db=error.cost and error.cost.db,
            clipped=clipping and Clipped(calibrated=clipping.calibrated, seen=clipping.seen),
            folded_into=errors.hosts.get(node.name),
            is_bad=node.name in bad,
        )
        rows.append(row)
    return tuple(rows)
