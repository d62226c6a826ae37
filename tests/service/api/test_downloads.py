import hashlib
import random

import pytest

from hexrig_service.api.downloads import MAX_UNSTREAMED_BYTES
from tests.service.fixtures import S3


@pytest.mark.parametrize("bench", ["sqlite", S3], indirect=True)
@pytest.mark.parametrize("size", [100, MAX_UNSTREAMED_BYTES + 100])
def test_download_can_be_resumed(bench, size):
    content = random.Random(0).randbytes(size)
    path = f"/artifacts/{hashlib.sha256(content).hexdigest()}"
    bench.http.put(path, content=content).raise_for_status()
    whole = bench.http.get(path)
    rest = bench.http.get(path, headers={"Range": "bytes=40-", "If-Range": whole.headers["ETag"]})
    assert (whole.content, rest.status_code, rest.content) == (content, 206, content[40:])
    assert bench.http.get(path, headers={"Range": f"bytes={size}-"}).status_code == 416
