"""Routes for workers and device agents."""

from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from hexrig.access import Scope
from hexrig.files import BlobList, Parcel
from hexrig.work import Claim, Environment, Heartbeat, Lease, Presence, Release, Remaining, Report, StudyReport
from hexrig_service.api.auth import TheCaller, TheService, needs
from hexrig_service.api.downloads import Direct, artifact_response
from hexrig_service.api.paging import Id
from hexrig_service.api.routes.uploads import DigestInPath, direct_uploads, receive_file
from hexrig_service.lab import presence
from hexrig_service.queue import leases
from hexrig_service.queue.leases import Fence
from hexrig_service.work import leasing, study_work
from hexrig_service.work.claims import claim_work
from hexrig_service.work.reuse import reuse_stored

MAX_ARTIFACT_BYTES = 8 * 2**30

router = APIRouter(dependencies=needs(Scope.WORKER, Scope.AGENT), tags=["work"])
router.include_router(direct_uploads, prefix="/artifacts")


@router.post("/presence", status_code=HTTPStatus.NO_CONTENT)
def announce(service: TheService, caller: TheCaller, body: Presence) -> None:
    """Notes that a worker or agent is there, with its slots or its phones."""
    caller.require(Scope(body.role))
    with service.database.write() as tx:
        presence.announce(tx, body)


@router.post("/leases", response_model=Lease, responses={HTTPStatus.NO_CONTENT: {"description": "No work"}})
def claim(service: TheService, caller: TheCaller, body: Claim) -> Lease | Response:
    """Grants a lease on the next work that a worker or phone can do, or answers 204 if there is none."""
    caller.require(Scope.AGENT if body.phone else Scope.WORKER)
    return claim_work(service, body, caller.name) or Response(status_code=HTTPStatus.NO_CONTENT)


@router.post("/leases/{lease_id}/heartbeat", status_code=HTTPStatus.NO_CONTENT)
def heartbeat(service: TheService, caller: TheCaller, lease_id: Id, body: Heartbeat) -> None:
    """Keeps a lease alive. It answers 410 once the lease has ended, as the other routes of a lease do."""
    with service.database.write_alone() as tx:
        leases.extend(tx, Fence(lease_id, body.token, caller.name), body.progress, service.settings.lease_period_s)


@router.post("/leases/{lease_id}/reuse")
def reuse(service: TheService, caller: TheCaller, lease_id: Id, body: Environment) -> Remaining:
    """Completes the steps whose observations are stored for this environment, and names those that are left."""
    return reuse_stored(service, Fence(lease_id, body.token, caller.name), body)


@router.post("/leases/{lease_id}/reports", status_code=HTTPStatus.NO_CONTENT)
def report(service: TheService, caller: TheCaller, lease_id: Id, body: Report) -> None:
    """Takes the observations of steps or proofs. Sending one twice does no harm."""
    leasing.take_report(service, Fence(lease_id, body.token, caller.name), body)


@router.post("/leases/{lease_id}/study", status_code=HTTPStatus.NO_CONTENT, dependencies=needs(Scope.WORKER))
def report_study(service: TheService, caller: TheCaller, lease_id: Id, body: StudyReport) -> None:
    """Takes a finding of a triage's study."""
    with service.database.write() as tx:
        study_work.take_news(tx, Fence(lease_id, body.token, caller.name), body.news)


@router.post("/leases/{lease_id}/release", status_code=HTTPStatus.NO_CONTENT)
def release(service: TheService, caller: TheCaller, lease_id: Id, body: Release) -> None:
    """Ends a lease. Its unreported work is queued again."""
    leasing.release(service, Fence(lease_id, body.token, caller.name), body.fault)


@router.put("/artifacts/{digest}", status_code=HTTPStatus.NO_CONTENT)
async def put_artifact(service: TheService, request: Request, digest: DigestInPath) -> None:
    """Stores an artifact under its SHA-256, before the report that names it. The body is the file."""
    await receive_file(service.artifacts, request, digest, MAX_ARTIFACT_BYTES)


@router.post("/artifacts", status_code=HTTPStatus.NO_CONTENT)
def post_artifacts(service: TheService, body: Parcel) -> None:
    """Stores several small artifacts, each in Base64 under its SHA-256."""
    service.artifacts.put(body.contents)


@router.post("/artifacts/parcel", response_class=Response)
def get_parcel(service: TheService, body: BlobList) -> Response:
    """Gives several small artifacts, one after another."""
    return Response(service.artifacts.read_parcel(body.blobs), media_type="application/octet-stream")


@router.get("/artifacts/{digest}", response_class=FileResponse)
def get_artifact(service: TheService, request: Request, digest: DigestInPath, direct: Direct = False) -> Response:
    """Gives an artifact to a worker or agent. Readers may not, since an SDK's Android libraries are artifacts too."""
    return artifact_response(service.artifacts, request, digest, direct)
