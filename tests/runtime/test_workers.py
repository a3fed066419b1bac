"""The pool of processes."""

import multiprocessing
import os
import time

import pytest

from qopt.dialects.errors import QoptError
from qopt.runtime.workers import Workers, wait_all


def test_more_jobs_than_a_pipe_holds_all_give_their_own_results():
    with Workers() as workers:
        assert wait_all(workers.start(abs, -number) for number in range(5000)) == list(range(5000))


def test_an_error_belongs_to_its_job_alone():
    with Workers() as workers:
        failing, working = workers.start(int, "x"), workers.start(int, "3")
        assert working() == working() == 3
        with pytest.raises(ValueError, match="invalid literal"):
            failing()


def test_a_crash_is_an_error():
    with Workers() as workers, pytest.raises(QoptError, match="crashed"):
        workers.run(os._exit, 1)


def test_jobs_that_nobody_waits_for_are_dropped():
    with Workers() as workers:
        workers.start(time.sleep, 3600)
    assert not multiprocessing.active_children() and not os.path.exists(workers.folder)
