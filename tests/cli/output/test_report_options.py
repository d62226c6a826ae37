from pathlib import Path

import pytest

from hexrig.errors import InputError
from hexrig_cli.jobs.job_run import job_files


def test_reports_that_would_be_lost_are_refused_before_the_job(tmp_path):
    file, nowhere = tmp_path / "out", Path("/dev/null")
    assert job_files(nowhere, nowhere, file, None) == {"json": nowhere, "junit": nowhere, "csv": file}
    for same in (file, Path("-")):
        with pytest.raises(InputError, match="--json and --csv would both"):
            job_files(same, None, same, None)
    with pytest.raises(InputError, match="give --junit to `hexrig jobs wait`"):
        job_files(None, file, None, None, no_wait=True)
