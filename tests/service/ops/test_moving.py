import pytest

from hexrig.errors import InputError, LabError
from hexrig.runtime.settings import Settings
from hexrig_service.ops.moving import move_artifacts
from hexrig_service.store.artifacts import storage_of
from hexrig_service.store.folder_storage import FolderStorage
from hexrig_service.store.s3_storage import S3Storage
from tests.damage import truncate
from tests.service.stored_files import all_stored, spoil

pytestmark = [pytest.mark.real, pytest.mark.parametrize("bench", ["sqlite"], indirect=True)]


@pytest.fixture
def settings(bench, s3):
    """Those of a home with one result, which now name a bucket."""
    bench.submit()
    bench.work()
    return Settings(home=bench.service.settings.home, **s3.new_settings())


def test_artifacts_move_to_a_bucket_and_back_and_are_reused_in_each(bench, settings):
    folder, bucket = FolderStorage(settings.home), storage_of(settings)
    before = all_stored(folder)
    for source, target in ((folder, bucket), (bucket, folder)):
        assert move_artifacts(settings, to_folder=target is folder).artifacts == len(before) > 1
        assert (all_stored(source), all_stored(target)) == ({}, before)
        named = {name: value for name, value in settings if name.startswith("s3_")}
        bench.restart(**named | ({"s3_url": None} if target is folder else {}))
        job = bench.submit()
        assert bench.reuse(bench.claim()) == []
        assert bench.job(job)["verdicts"] == {"pass": 1}


@pytest.mark.parametrize("cut", ["copying", "removing"])
def test_interrupted_move_leaves_one_side_whole_and_can_be_repeated(bench, settings, monkeypatch, cut):
    folder, bucket = FolderStorage(settings.home), storage_of(settings)
    before, keep, remove = all_stored(folder), S3Storage.keep, FolderStorage.remove

    def keep_one(*arguments):
        keep(*arguments)
        raise KeyboardInterrupt

    def remove_one(storage, digests):
        remove(storage, digests[:1])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(*((S3Storage, "keep", keep_one) if cut == "copying" else (FolderStorage, "remove", remove_one)))
        with pytest.raises(KeyboardInterrupt):
            move_artifacts(settings)
    assert all_stored(folder if cut == "copying" else bucket) == before
    move_artifacts(settings)
    assert (all_stored(folder), all_stored(bucket)) == ({}, before)


def test_move_removes_nothing_if_a_copy_arrives_damaged(bench, settings, monkeypatch):
    before = all_stored(FolderStorage(settings.home))
    monkeypatch.setattr(S3Storage, "keep", lambda storage, _, digest, __: storage.write({digest: b"rot"}))
    with pytest.raises(LabError, match="arrived damaged"):
        move_artifacts(settings)
    assert all_stored(FolderStorage(settings.home)) == before


def test_move_names_a_damaged_artifact(bench, settings):
    largest = max(FolderStorage(settings.home), key=lambda each: each.size)
    spoil(bench, largest.digest, truncate)
    with pytest.raises(InputError, match=f"{largest.digest} in {settings.home}/artifacts is damaged"):
        move_artifacts(settings)
