"""Builds a repro: a zip archive of the folder that reproduces a result without hexrig.

It holds the case, and the artifacts that the result's own observations name. An SDK's files are never among those.
"""

import json
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from shlex import quote
from typing import IO, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hexrig import __version__
from hexrig.attempt import Attempt
from hexrig.case import ExportedCase, OpCase, ProgramCase, SourceCase
from hexrig.errors import NotFoundError
from hexrig.files import Manifest, manifest_of
from hexrig.findings import Triage
from hexrig.observation import Blob, CompileObservation, ExecuteObservation, Executor, blobs_in
from hexrig.reports import markdown
from hexrig.toolchain import sdk_android_files
from hexrig.triage.op_case_text import op_case_text
from hexrig.triage.plot import sqnr_svg
from hexrig.values.escapes import plain_text
from hexrig.values.sdks import ONNX_RUNTIME_VERSION, RELEASE, SDK_WHEELS
from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig.work import Execution
from hexrig_runner.calls import input_name
from hexrig_runner.driver import DSP_LOG_LEVELS, Run, output_name
from hexrig_runner.executorch_driver import LISTS, input_lines
from hexrig_service.queue import studies
from hexrig_service.results import results
from hexrig_service.service import Service
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction
from hexrig_service.triage import lifecycle, view
from hexrig_service.triage.origin import Origin
from hexrig_service.triage.phone_script import PhoneScript
from hexrig_service.triage.repro_settings import ReproSettings, repro_settings

# It is copied and never imported, since it needs torch.
SCRIPT = Path(__file__).with_name("standalone") / "repro.py"
ONNX_SCRIPT = SCRIPT.with_name("onnx_repro.py")
MAX_SHOWN_SOURCE_CHARS = 6000
MAX_SHOWN_ERRORS = 5
VERSION = re.compile(r"[0-9][0-9A-Za-z.]*")

File = tuple[str, str | Blob]
Files = Iterator[File]


def _block(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


COMMON_METRICS = files("hexrig_pipeline") / "metrics.py"
_TEMPLATES = Environment(
    loader=PackageLoader("hexrig_service.triage"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"escape": markdown.escape, "code": markdown.code, "block": _block, "quote": quote}


def repro_archive(service: Service, result_id: int) -> IO[bytes]:
    """Writes a result's repro to a temporary file, since it may hold a model. The caller closes it."""
    with service.database.read() as tx:
        triage = view.fullest_of(tx, result_id)
        files = repro_files(tx, service.artifacts, result_id, triage)
        if triage and triage.reduced and triage.reduced.result:
            reduced = repro_files(tx, service.artifacts, triage.reduced.result, None)
            files += [(f"reduced/{name}", content) for name, content in reduced]
    return archive_of(service.artifacts, files)


def repro_files(tx: Transaction, store: ArtifactStore, result_id: int, triage: Triage | None) -> list[File]:
    """Lists the files of one result's repro. The triage may also be the one whose reduced case this result ran."""
    return list(_Folder(tx, store, result_id, triage).files())


def archive_of(store: ArtifactStore, contents: Iterable[File]) -> IO[bytes]:
    """Writes texts and artifacts to a temporary zip archive. The caller closes it."""
    buffer = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in contents:
            if isinstance(content, str):
                archive.writestr(name, content)
            else:
                with store.open(content) as file:
                    archive.write(_path_of(file), name)
    buffer.seek(0)
    return buffer


def _path_of(file: IO[bytes]) -> Path:
    """Names an open file by its descriptor, for readers that take only a path."""
    return Path(f"/dev/fd/{file.fileno()}")


class _Folder:
    def __init__(self, tx: Transaction, store: ArtifactStore, result_id: int, triage: Triage | None) -> None:
        self._triage = triage
        self._origin = Origin.of(tx, result_id)
        attempts: list[Attempt] = results.attempts_of(tx, result_id)
        newest_first = [attempt.observation for attempt in reversed(attempts)]
        self._compiled = next((o for o in newest_first if isinstance(o, CompileObservation)), CompileObservation())
        self._executed = next((o for o in newest_first if isinstance(o, ExecuteObservation)), None)
        case = self._origin.case
        if not (store.has_files_of(case) and all(map(store.has, blobs_in([self._compiled, self._executed])))):
            raise NotFoundError(f"the files of the result {result_id} have been freed as old; run its cell again")
        self._manifest = store.manifest(blob) if (blob := manifest_of(case)) else Manifest(files={})
        self._script = self._phone_script(store)
        onnx = studies.study_of(lifecycle.find(tx, triage.id)).onnx_case if triage else None
        self._onnx = onnx if onnx and all(map(store.has, blobs_in(onnx))) else None

    def _phone_script(self, store: ArtifactStore) -> PhoneScript | None:
        result, compiled = self._origin.result, self._compiled
        if not (compiled.program and (compiled.samples or compiled.script)):
            return None
        execution = Execution.of(result.id, result.case, result.soc, compiled, self._origin.recipe.shared_buffer)
        with store.open(compiled.program) as program:
            return PhoneScript.of(execution, _path_of(program), result.executor is not Executor.VIRTUAL)

    def files(self) -> Files:
        of_case = dict(self._case_files())
        yield from of_case.items()
        yield from self._evidence()
        yield from self._onnx_files()
        settings = self._settings()
        yield "repro.py", SCRIPT.read_text("utf-8")
        yield (
            "repro.json",
            json.dumps(settings.model_dump() | {"recipe": settings.recipe.with_defaults()}, indent=2) + "\n",
        )
        facts = self._facts(of_case.get("case.py"), settings)
        yield "versions.json", json.dumps(facts["versions"], indent=2) + "\n"
        for name in ("REPORT.md", *["phone.sh"] * bool(self._script)):
            yield name, plain_text(_TEMPLATES.get_template(f"{name}.jinja").render(facts))
        if self._triage and self._triage.location:
            yield "sqnr.svg", sqnr_svg(self._triage.location)

    def _case_files(self) -> Files:
        case = self._origin.case
        if isinstance(case, OpCase):
            yield "case.py", op_case_text(case)
        elif isinstance(case, SourceCase):
            yield "case.py", case.source
        elif isinstance(case, ExportedCase):
            named = {"model.pt2": case.pt2, "inputs.npz": case.inputs, "calibration.npz": case.calibration}
            yield from ((name, blob) for name, blob in named.items() if blob)
            if case.hooks:
                yield "case.py", case.hooks
        if self._compiled.scores:
            # The case may import it. It needs only torch.
            yield "hexrig_pipeline/__init__.py", ""
            yield "hexrig_pipeline/metrics.py", COMMON_METRICS.read_text("utf-8")
        yield from ((f"files/{path}", blob) for path, blob in self._manifest.files.items())
        if program := case.pte if isinstance(case, ProgramCase) else self._compiled.program:
            yield "program.pte", program

    def _evidence(self) -> Files:
        """Yields the run's tensors and logs. Tensors are named as the runners read and write them."""
        compiled, executed = self._compiled, self._executed
        for number, (described, sample) in enumerate(compiled.calls()):
            yield from ((f"inputs/{input_name(number, at)}", each.data) for at, each in enumerate(sample.inputs))
            for output, reference in zip(described, sample.references, strict=False):
                expected = reference.quantized_value or reference.float_value
                yield f"expected/{output_name(number, output.position)}", expected.data
        if self._script:
            if compiled.script:
                yield from ((f"inputs/{name}", blob) for name, blob in self._script.inputs.items())
            yield from ((f"inputs/{name}", text) for name, text in self._script.texts.items())
        elif compiled.samples:
            yield f"inputs/{LISTS[Run.JUDGED]}", "".join(input_lines(sample.inputs for sample in compiled.samples))
        for number, outputs in enumerate(executed.outputs if executed else ()):
            yield from ((f"observed/{output_name(number, at)}", each.data) for at, each in enumerate(outputs))
        for observation in (compiled, executed):
            if observation and observation.log:
                yield f"logs/{observation.step}.log", observation.log

    def _onnx_files(self) -> Files:
        if (onnx := self._onnx) is None:
            return
        yield "onnx/repro.py", ONNX_SCRIPT.read_text("utf-8")
        yield "onnx/model.onnx", onnx.model
        settings: dict[str, Any] = {"options": onnx.options, "min_sqnr_db": self._origin.thresholds.min_sqnr_db}
        for kind, tensors in (("inputs", onnx.inputs), ("expected", onnx.expected)):
            settings[kind] = [each.model_dump(exclude={"data"}) for each in tensors]
            yield from ((f"onnx/{kind}/{at}.raw", each.data) for at, each in enumerate(tensors))
        yield "onnx/repro.json", json.dumps(settings, indent=2) + "\n"

    def _settings(self) -> ReproSettings:
        failure = self._compiled.failure or (self._executed.failure if self._executed else None)
        return repro_settings(self._origin, self._compiled, failure, self._manifest)

    def _facts(self, source: str | Blob | None, settings: ReproSettings) -> dict[str, Any]:
        origin, compiled, triage = self._origin, self._compiled, self._triage
        result, toolchain = origin.result, compiled.toolchain
        source = triage.reduced.source if triage and triage.reduced else source
        torch = toolchain and VERSION.match(toolchain.torch)
        return {
            "result": result,
            "recipe": origin.recipe,
            "triage": triage,
            "onnx_runtime": ONNX_RUNTIME_VERSION if self._onnx else None,
            "has_files": bool(self._manifest.files),
            "blind_spot": settings.blind_spot,
            "adjustments": settings.adjustments,
            "versions": self._versions(),
            "errors": [each for each in result.diagnostics if each.severity == "error"][:MAX_SHOWN_ERRORS],
            "shown_source": source if isinstance(source, str) and len(source) <= MAX_SHOWN_SOURCE_CHARS else None,
            "is_release": bool(RELEASE.fullmatch(result.build)),
            "requirements": [f"executorch=={result.build}", *([f"torch=={torch[0]}"] if torch else [])],
            "wheel": SDK_WHEELS[result.sdk].version if result.sdk in SDK_WHEELS else None,
            "wheels": [
                f"{w.version} is SDK {sdk}" for sdk, w in SDK_WHEELS.items() if w.works_with == result.executorch
            ]
            or ["see onnxruntime-qnn's releases"],
            "script": self._script,
            "dsp_log_levels": DSP_LOG_LEVELS,
            "sdk_files": sdk_android_files(HTP_ARCH_BY_SOC[result.soc]).values(),
        }

    def _versions(self) -> dict[str, str | None]:
        result, toolchain = self._origin.result, self._compiled.toolchain
        return {
            "ExecuTorch": result.executorch or result.build,
            "ExecuTorch commit": result.executorch_commit,
            "torch": toolchain.torch if toolchain else None,
            "torchao": toolchain.torchao if toolchain else None,
            "QNN SDK": result.sdk,
            "QNN SDK build": result.sdk_build_id,
            "QNN SDK at run time": result.runtime_sdk if result.runtime_sdk != result.sdk else None,
            "SoC": f"{result.soc} (HTP v{HTP_ARCH_BY_SOC[result.soc]})",
            "recipe": result.recipe,
            "executor": result.executor,
            "hexrig": __version__,
        }
