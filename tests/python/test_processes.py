"""Threads, signals, forks, long lives and MPI."""

import concurrent.futures
import ctypes
import multiprocessing

import numpy as np
import pytest

import pirogue

# Its run goes on for as long as `going` is true.
ENDLESS = """
        b = pirogue.Builder("p=2")
        going, x = b.input("going", "bool", []), b.input("x", "f32", [8]).shard("[p]")
        b.output("y", b.while_loop(going, [x], lambda x: (going, x / x.sum()))[0])
        session = pirogue.Session(b.build())
"""


@pytest.mark.parametrize("shared", [True, False])
def test_eight_threads_give_the_same_bits(root, shared):
    images = [np.random.default_rng(size).random((1, 3, size, 40), "f") for size in range(16, 64, 8)]
    session = pirogue.Session(root / "examples/paddle_cnn", threads=1)

    def work(own):
        return [own.run({"x": image})[0].tobytes() for image in images * 10]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, [session if shared else session.clone() for _ in range(8)]))
    assert results == [work(pirogue.Session(root / "examples/paddle_cnn", threads=1))] * 8
    assert session.plans_compiled == len(images)


def test_other_threads_run_and_ctrl_c_interrupts(script):
    done = script(
        ENDLESS
        + """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()  # which needs the GIL
        try:
            session.run({"going": True, "x": np.ones(8)})
        except KeyboardInterrupt:
            print(session.run({"going": False, "x": np.ones(8)})[0].sum())
    """
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "8.0\n", "")


def test_ctrl_c_leaves_states_whole_unless_it_comes_twice(script):
    done = script("""
        import signal
        b = pirogue.Builder()
        turns = b.input("turns", "i64", [])
        left = b.while_loop(turns > 0, [turns], lambda left: (left > 1, left - 1))[0]
        b.set_state("runs", b.state("runs", 0) + 1 + left)
        b.output("left", left)
        session = pirogue.Session(b.build())
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for count, again in (10_000_000, 0), (2**62, 0.2):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.05, again)
                while True:
                    session.run({"turns": count})
            except KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)
                print(session.state("runs"))
    """)
    first, second = map(int, done.stdout.split())
    assert first == second >= 1


@pytest.mark.parametrize("going", [True, False])
def test_python_may_end_while_a_daemon_thread_runs(script, going):
    done = script(
        ENDLESS
        + f"""
        import threading, time
        def work():
            while True:
                session.run({{"going": np.array({going}), "x": np.ones(8, "f")}})
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.3)
    """
    )
    assert (done.returncode, done.stderr) == (0, "")


def in_a_fork(function):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)

    def work():
        try:
            theirs.send(function())
        except pirogue.Error as error:
            theirs.send(error)

    child = context.Process(target=work)
    child.start()
    theirs.close()
    result = ours.recv()
    child.join()
    assert child.exitcode == 0
    return result


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_gets_a_session_or_a_clear_error(mlp):
    session = pirogue.Session(mlp.program, mesh="p=2", shard={"x": "[p, _]"})
    session.run({"x": mlp.x})
    mlp.expect(in_a_fork(lambda: session.run({"x": mlp.x})[0]))
    mlp.expect(session.run({"x": mlp.x})[0])
    training = pirogue.Session(mlp.with_loss, minimize="loss")
    mlp.expect(in_a_fork(lambda: training.run({"x": mlp.x})[0]))
    training.run({"x": mlp.x})
    assert "states have stayed" in str(in_a_fork(lambda: training.run({"x": mlp.x})))


def test_a_child_that_never_uses_a_session_ends(script):
    done = script(
        ENDLESS
        + """
        import os
        session.run({"going": False, "x": np.ones(8)})
        if os.fork():
            print(os.wait()[1])
    """
    )
    assert (done.returncode, done.stdout) == (0, "0\n")


def heap_bytes():
    class Totals(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f in_use g h".split()]  # noqa: SIM905

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Totals
    return mallinfo().in_use + mallinfo().mapped


def test_calls_of_changing_sizes_do_not_grow_memory(mlp):
    session, x = pirogue.Session(mlp.program, threads=1, cache_bytes=1 << 20), np.ones((200, 64), "f")
    random = np.random.default_rng(0)

    def heap_after(calls):
        for rows in random.integers(1, 200, calls):
            session.run({"x": x[:rows] if rows % 8 else x[:rows].astype("d")})
        return heap_bytes()

    warm = heap_after(5000)
    assert heap_after(100_000) - warm < 200_000  # two bytes a call
    assert session.plans_compiled > 10_000  # so executables came and went


JOB = """
        job = pirogue.Job.launched()
        b = pirogue.Builder("p=3")
        b.output("y", b.input("x", "f32", [6, 2]).shard("[p, _]").sum(0))
        session = pirogue.Session(b.build())
"""


def test_under_mpirun_each_process_is_a_rank(script):
    done = script(
        JOB
        + """
        x = job.sharded(np.full((2, 2), job.rank, "f"), [6, 2], "p=3", "[p, _]")
        assert session.run({"x": x})[0].tolist() == [6, 6] and len(session.memory_bytes()) == 3
        assert session.check({"x": x.gather()})
        del session
        assert pirogue.Session(b.build()).run({"x": np.ones((6, 2))})[0].tolist() == [6, 6]
        print(f"{job.rank} of {job.size}\\n", end="")
    """,
        processes=3,
    )
    assert (done.returncode, sorted(done.stdout.splitlines())) == (0, ["0 of 3", "1 of 3", "2 of 3"]), (
        done.stderr
    )


def test_an_exception_on_one_process_ends_the_job(script):
    done = script(
        JOB
        + """
        1 / (job.rank - 1)
        session.run({"x": np.ones((6, 2))})
    """,
        processes=3,
    )
    assert done.returncode != 0 and "ZeroDivisionError" in done.stderr


def test_there_is_no_job_without_a_launcher():
    assert pirogue.Job.launched() is None
