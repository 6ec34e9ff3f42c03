import warnings

import pytest

from dist_cs.errors import DistCSWarning, warn
from dist_cs.run.notices import gathering


@pytest.mark.parametrize("action", ["error", "ignore"])
def test_a_job_logs_each_warning_once_as_it_arises_whatever_the_filters(action, caplog):
    with warnings.catch_warnings(action=action), gathering() as notices:
        warn("100% odd")
        assert notices.messages == ["100% odd"]
        warn("another")
        warn("100% odd")
    logged = [record.getMessage() for record in caplog.records if record.name == "dist_cs.run.notices"]
    assert notices.messages == logged == ["100% odd", "another"]


def test_other_warnings_pass_through_a_job():
    with pytest.warns(FutureWarning), gathering() as notices:
        warnings.warn("old", FutureWarning, stacklevel=1)  # noqa: TID251
    assert notices.messages == []


def test_after_a_job_a_warning_is_pythons_and_points_at_the_caller():
    with gathering() as notices:
        pass
    with pytest.warns(DistCSWarning, match="odd") as caught:
        warn("odd")
    assert [one.filename for one in caught] == [__file__]
    assert notices.messages == []
