"""Large files go straight between a caller and the bucket, if the caller asks for that."""

import httpx
import pytest

from hexrig.files import MIN_DIRECT_BYTES
from hexrig.runtime.transport import Transport
from hexrig_service.ops.retention import free_old_artifacts
from tests.service.fixtures import ADMIN_TOKEN, S3
from tests.service.stored_files import age, is_stored

CONTENT = b"weights!" * (MIN_DIRECT_BYTES // 8)

on_s3 = pytest.mark.parametrize("bench", [S3], indirect=True)


@pytest.fixture
def to_bucket(monkeypatch):
    """The requests that go over the network. Those to the service stay in this process."""
    sent, send = [], httpx.HTTPTransport.handle_request
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda *given: sent.append(given[1]) or send(*given))
    return sent


def round_trip(bench, folder, route="artifacts"):
    """Gives the methods of the requests that the service got."""
    methods = []

    def serve(request):
        methods.append(request.method)
        given = {"content": request.read(), "headers": dict(request.headers), "follow_redirects": False}
        answer = bench.http.request(request.method, str(request.url), **given)
        return httpx.Response(answer.status_code, headers=dict(answer.headers), content=answer.content)

    (folder / "sent").write_bytes(CONTENT)
    with Transport("http://127.0.0.1", ADMIN_TOKEN) as client:
        client._http._transport = httpx.MockTransport(serve)
        client.download(client.upload(folder / "sent", route), folder / "fetched")
    assert (folder / "fetched").read_bytes() == CONTENT
    return methods


@on_s3
@pytest.mark.parametrize("route", ["artifacts", "uploads"])
def test_large_file_passes_the_service_by_and_the_bucket_sees_no_token(bench, tmp_path, to_bucket, route):
    assert round_trip(bench, tmp_path, route) == ["POST", "POST", "GET"]
    assert [(each.method, "authorization" in each.headers) for each in to_bucket] == [("PUT", False), ("GET", False)]


@pytest.mark.parametrize("bench", ["sqlite", S3], indirect=True)
def test_file_goes_through_the_service_with_a_folder_or_with_direct_transfers_off(bench, tmp_path, to_bucket):
    bench.restart(s3_direct=bench.service.settings.s3_url is None)
    assert (round_trip(bench, tmp_path), to_bucket) == (["POST", "PUT", "GET"], [])


@on_s3
def test_host_that_cannot_reach_the_bucket_turns_to_the_service(bench, tmp_path, monkeypatch):
    def refuse(*_):
        raise httpx.ConnectError("no route")

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", refuse)
    assert round_trip(bench, tmp_path) == ["POST", "PUT", "GET", "GET"]


@on_s3
def test_caller_that_does_not_ask_is_never_redirected(bench):
    blob = bench.evidence.blob(CONTENT)
    assert bench.http.put(f"/artifacts/{blob.digest}", content=CONTENT).status_code == 204
    assert bench.http.get(f"/artifacts/{blob.digest}", follow_redirects=False).content == CONTENT


@on_s3
def test_upload_counts_only_once_its_digest_is_checked_and_cannot_be_changed_afterwards(bench):
    blob = bench.evidence.blob(b"good")
    upload = bench.post("/uploads/direct", blob.model_dump())

    def send(content):
        return httpx.put(upload["url"], content=content, trust_env=False).status_code

    def finish():
        return bench.http.post(f"/uploads/direct/{upload['ticket']}", json=blob.model_dump())

    assert "nothing was sent" in finish().json()["detail"]
    assert (send(b"too long"), send(b"evil")) == (403, 200)
    assert ("SHA-256" in finish().json()["detail"], is_stored(bench, blob.digest)) == (True, False)
    assert (send(b"good"), is_stored(bench, blob.digest)) == (200, False)
    assert [finish().status_code for _ in range(2)] == [204, 204]
    send(b"evil")
    assert bench.http.get(f"/artifacts/{blob.digest}").content == b"good"


@on_s3
def test_retention_removes_an_upload_that_was_never_finished(bench):
    blob = bench.evidence.blob(b"left")
    upload = bench.post("/uploads/direct", blob.model_dump())
    assert httpx.put(upload["url"], content=b"left", trust_env=False).is_success
    age(bench.service, days=2)
    free_old_artifacts(bench.service, 30)
    assert "nothing was sent" in bench.http.post(f"/uploads/direct/{upload['ticket']}", json=blob.model_dump()).text
