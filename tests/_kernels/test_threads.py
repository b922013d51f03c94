import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from qiskit_adiabatic._kernels.threads import one_blas_thread, spread


def run_script(script, **environment):
    return subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )


@pytest.mark.parametrize("count", [0, 1, 2, 7, 1000])
@pytest.mark.parametrize("seconds", [0, 1e-3, 60])
def test_each_item_is_done_once(count, seconds):
    visits = np.zeros(count)

    def task(start, stop):
        visits[start:stop] += 1

    spread(task, count, seconds)
    assert (visits == 1).all()


def test_an_interrupt_ends_long_work_after_the_pieces_in_hand():
    done, interrupted = [], threading.Event()

    def task(start, stop):
        if threading.current_thread().name != "qiskit_adiabatic":
            raise KeyboardInterrupt
        interrupted.wait()
        done.extend(range(start, stop))

    with pytest.raises(KeyboardInterrupt):
        spread(task, 10_000, seconds=100)
    interrupted.set()
    spread(lambda start, stop: None, 100, seconds=1)
    assert len(done) <= 10 * os.cpu_count()


def test_an_error_in_any_piece_reaches_the_caller():
    def task(start, stop):
        if stop == 100:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        spread(task, 100, seconds=1)


def test_overlapping_limits_leave_blas_as_they_found_it():
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}

    first_inside, second_inside, first_left, finish = (threading.Event() for _ in range(4))

    def first():
        with one_blas_thread():
            first_inside.set()
            second_inside.wait()
        first_left.set()
        finish.wait()  # still alive, as a pool's worker would be

    before = blas_threads()
    thread = threading.Thread(target=first)
    thread.start()
    first_inside.wait()
    with one_blas_thread():
        second_inside.set()
        first_left.wait()
        inside = blas_threads()
    after = blas_threads()
    with threadpool_limits(2):
        can_be_set = blas_threads()
    finish.set()
    thread.join()
    assert inside == {1} and after == before and can_be_set == {2}


def test_work_goes_on_after_the_main_thread_has_ended():
    script = """
import threading
from qiskit_adiabatic import AdiabaticClassifier
from qiskit_adiabatic._kernels.threads import spread
from qiskit_adiabatic.learning import make_circle
def fit():
    threading.main_thread().join()
    spread(lambda start, stop: None, 100, seconds=1)  # as a large fit does
    X, y = make_circle(5000, seed=0)
    print(AdiabaticClassifier(num_layers=3, random_state=0).fit(X, y).score(X, y))
threading.Thread(target=fit).start()
"""
    result = run_script(script)
    assert result.stdout and float(result.stdout) > 0.9, result.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_another_thread_to_finish_compiling():
    script = """
import os, signal, threading, time
import numba, qiskit_adiabatic._kernels
from numba.extending import overload
compiling = threading.Event()
def slow(): ...
@overload(slow)
def _():
    compiling.set()
    time.sleep(0.5)
    return lambda: 1
threading.Thread(target=numba.njit(lambda: slow())).start()
compiling.wait()
if os.fork() == 0:
    signal.alarm(60)
    print(numba.njit(lambda: 42)(), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_script(script).stdout == "42\n"


def test_running_without_the_compiler_is_refused():
    result = run_script("from qiskit_adiabatic import AdjointQNN", NUMBA_DISABLE_JIT="1")
    assert "cannot run with NUMBA_DISABLE_JIT" in result.stderr
