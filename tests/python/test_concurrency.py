"""Checks from several threads, from traced code, and cut short by Ctrl-C."""

import os
import signal
import threading
from pathlib import Path

import pytest
import torch

import dtypec

X, W = torch.ones(4), torch.ones(4, 4, dtype=torch.bfloat16)


def test_threads_take_turns():
    has_begun, reports = threading.Event(), []

    def second_step(w, x):
        has_begun.set()
        return w @ x

    def second():
        is_tracing.wait()
        reports.append(dtypec.check(second_step, W, X))

    def first_step(w, x):
        is_tracing.set()
        assert not has_begun.wait(0.2)
        return w @ x

    is_tracing, thread = threading.Event(), threading.Thread(target=second)
    is_available = torch.cuda.is_available
    thread.start()
    reports.append(dtypec.check(first_step, W, X))
    thread.join()
    assert [len(report.errors) for report in reports] == [1, 1]
    assert torch.cuda.is_available is is_available


def test_traced_code_cannot_start_a_check():
    with pytest.raises(dtypec.DtypecError, match="from the code that it is tracing"):
        dtypec.check(lambda x: dtypec.check(torch.neg, x), X)


def test_an_interrupt_stops_the_traced_code_at_once():
    def step(x):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("the code went on")

    with pytest.raises(KeyboardInterrupt):
        dtypec.check(step, X)
    assert dtypec.check(torch.neg, X).ok


def test_an_interrupt_waits_until_the_process_is_put_back(monkeypatch, tmp_path):
    chdir, before = os.chdir, (Path.cwd(), signal.getsignal(signal.SIGINT))

    def interrupted(path):
        signal.raise_signal(signal.SIGINT)
        chdir(path)

    monkeypatch.setattr(os, "chdir", interrupted)
    with pytest.raises(KeyboardInterrupt):
        dtypec.check(lambda x: (chdir(tmp_path), -x), X)
    assert (Path.cwd(), signal.getsignal(signal.SIGINT)) == before
