"""The pool of processes."""

import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from qopt.dialects.errors import QoptError
from qopt.runtime.pool import Queue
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
    others = set(multiprocessing.active_children())
    with Workers() as workers:
        workers.start(time.sleep, 3600)
    assert set(multiprocessing.active_children()) <= others and not os.path.exists(workers.folder)


def first_pid(**options):
    with Workers(**options) as workers:
        pid = workers.start_in(Queue.FIRST_WORKER, os.getpid)()
    assert not os.path.exists(workers.folder)
    return pid


def test_lingering_workers_serve_the_next_context_and_then_end_by_themselves():
    pid = first_pid(lingers=True)
    assert first_pid(lingers=True) == pid
    [process] = [child for child in multiprocessing.active_children() if child.pid == pid]
    process.join(60)
    assert not process.is_alive() and first_pid(lingers=True) != pid


@pytest.mark.parametrize("leave", [lambda workers: workers.start(time.sleep, 3600), lambda workers: 1 / 0])
def test_workers_do_not_linger_after_a_failure_or_with_a_job(leave):
    pid = first_pid(lingers=True)
    with suppress(ZeroDivisionError), Workers(lingers=True) as workers:
        leave(workers)
    assert pid not in [child.pid for child in multiprocessing.active_children()]


def test_a_lingering_worker_that_was_killed_is_replaced():
    pid = first_pid(lingers=True)
    [process] = [child for child in multiprocessing.active_children() if child.pid == pid]
    process.kill()
    process.join()
    assert first_pid(lingers=True) != pid


EMBEDDED = """
import multiprocessing, os
from qopt.runtime.workers import Workers

def job(number):
    with Workers(lingers=True) as workers:
        return workers.run(abs, number)

assert job(-1) == 1
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(job, [-2, -3, -4]) == [2, 3, 4]
assert job(-5) == 5
if child := os.fork():
    assert job(-6) == 6 and os.waitpid(child, 0)[1] == 0
assert job(-7) == 7
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the program forks")
def test_a_program_may_fork_or_have_a_pool_of_its_own():
    run = subprocess.run([sys.executable, "-W", "ignore", "-c", EMBEDDED], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
