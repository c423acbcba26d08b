import pytest

from tests.support.launches import write_raw_csv


@pytest.fixture
def save(tmp_path):
    def save(*launches):
        return write_raw_csv(tmp_path / f"{len(list(tmp_path.iterdir()))}.csv", launches)

    return save
