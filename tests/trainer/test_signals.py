"""Real signals to real processes, forked from a server that has imported torch already."""

import logging
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time

import pytest
import torch
from torch.utils.data import DataLoader

from tests.trainer.toys import Regressor, Tagger, assert_identical, build, fit, newest
from TTS.errors import InputError, Stopped

OPTIONS = {"num_loader_workers": 1, "grad_accum_steps": 2, "ema_decay": 0.9, "save_step": 2, "epochs": 12}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    fit(folder, **OPTIONS)
    return newest(folder)


def assert_ends_as(folder, expected):
    fit(folder, **OPTIONS)
    for part in ("model", "ema", "step"):
        assert_identical(newest(folder)[part], expected[part])


def start(target, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "torch._dynamo", "torch.utils.tensorboard"])
    process = context.Process(target=in_its_own_group, args=(target, *arguments))
    process.start()
    return process


def in_its_own_group(target, *arguments):
    os.setpgid(0, 0)
    multiprocessing.set_start_method("fork", force=True)
    try:
        target(*arguments)
    except Stopped as stop:
        sys.exit(stop.exit_code)


def exit_code(process):
    process.join(120)
    code = process.exitcode
    process.kill()
    return code


def signalled_at_step_four(folder, number, times, model=Tagger):
    def send(trainer):
        for _ in range(times if trainer.total_steps_done == 4 else 0):
            # As from a terminal or torchrun: the loader's workers get it too, and not from their parent.
            subprocess.run(["sh", "-c", f"kill -{number:d} -{os.getpid()}"])
            time.sleep(0.05)

    fit(folder, model, callbacks={"on_train_step_start": send}, **OPTIONS)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_finishes_the_step_and_saves(tmp_path, expected, number):
    assert exit_code(start(signalled_at_step_four, tmp_path, number, 1)) == 128 + number
    assert newest(tmp_path)["step"] == 5
    assert_ends_as(tmp_path, expected)


class WithWorkers(Regressor):
    def get_data_loader(self, config, **options):
        return DataLoader(super().get_data_loader(config, **options).dataset, batch_size=1, num_workers=1)


def test_a_signal_spares_the_workers_of_a_models_own_loader(tmp_path):
    assert exit_code(start(signalled_at_step_four, tmp_path, signal.SIGTERM, 1, WithWorkers)) == 143
    assert newest(tmp_path)["step"] == 5


def signalled_with_no_reader(folder):
    """As `train.py 2>&1 | tee log` is after Ctrl-C, which ends tee at once."""
    reading, writing = os.pipe()
    os.close(reading)

    def send(trainer):
        if trainer.total_steps_done == 4:
            sys.stderr = os.fdopen(writing, "w", buffering=1)
            signal.raise_signal(signal.SIGINT)

    assert not logging.getLogger("TTS").hasHandlers()
    try:
        fit(folder, callbacks={"on_train_step_start": send}, print_step=1, **OPTIONS)
    finally:
        sys.stderr = sys.__stderr__


def test_a_signal_saves_even_if_it_ended_the_reader_of_the_log(tmp_path):
    assert exit_code(start(signalled_with_no_reader, tmp_path)) == 130
    assert newest(tmp_path)["step"] == 5


def test_a_second_signal_ends_the_process_at_once(tmp_path, expected):
    assert exit_code(start(signalled_at_step_four, tmp_path, signal.SIGTERM, 2)) == -signal.SIGTERM
    assert newest(tmp_path)["step"] == 4
    assert_ends_as(tmp_path, expected)  # at once, too: its orphaned worker holds no lock


def test_an_evaluation_that_a_signal_cuts_short_is_made_up_for(tmp_path):
    class Interrupted(Tagger):
        def eval_step(self, batch, criterion):
            if len(self.seen) > 6:
                signal.raise_signal(signal.SIGINT)
            return super().eval_step(batch, criterion)

    calls, handler = [], signal.getsignal(signal.SIGINT)  # in a shell's background job, that is SIG_IGN
    with pytest.raises(Stopped, match="step 6 and saved"):
        fit(tmp_path / "run", Interrupted, epochs=1, callbacks={"on_keyboard_interrupt": calls.append})
    assert len(calls) == 1
    assert not (tmp_path / "run" / "best_model.pth").exists()
    assert fit(tmp_path / "run", epochs=1).progress == fit(tmp_path / "whole", epochs=1).progress
    assert (tmp_path / "run" / "best_model.pth").exists()
    assert signal.getsignal(signal.SIGINT) is handler


def test_save_on_interrupt_can_be_turned_off(tmp_path):
    with pytest.raises(Stopped, match="without saving"):
        fit(tmp_path, save_on_interrupt=False, callbacks={"on_train_step_end": lambda _: signal.raise_signal(2)})
    assert not list(tmp_path.glob("*.pth"))


def killed(folder, calls):
    """Die by SIGKILL on the `calls`-th step or save; in a save, with half of the file written."""
    save, left = torch.save, [calls]

    def tick(file=None):
        left[0] -= 1
        if not left[0]:
            if file is not None:
                file.truncate(file.tell() // 2)
            os.killpg(os.getpid(), signal.SIGKILL)

    torch.save = lambda checkpoint, file: (save(checkpoint, file), tick(file))
    fit(folder, callbacks={"on_train_step_end": lambda _: tick()}, **OPTIONS)


def test_kills_in_steps_and_in_saves_change_no_weight(tmp_path, expected):
    for calls in random.Random(0).sample(range(1, 9), 8):
        assert exit_code(start(killed, tmp_path, calls)) == -signal.SIGKILL
    assert 0 < newest(tmp_path)["step"] < expected["step"]
    assert_ends_as(tmp_path, expected)


def refused(folder):
    with pytest.raises(InputError, match="another process is training this run"):
        build(folder)


def test_a_live_run_is_locked(tmp_path):
    trainer = build(tmp_path)
    assert exit_code(start(refused, tmp_path)) == 0
    refused(tmp_path)
    trainer.fit()
    assert fit(tmp_path).run.finished


def with_spawned_workers(folder):
    multiprocessing.set_start_method("spawn", force=True)
    fit(folder, **OPTIONS)


def test_spawned_workers_give_the_same_weights(tmp_path, expected):
    assert exit_code(start(with_spawned_workers, tmp_path)) == 0
    assert_identical(newest(tmp_path)["model"], expected["model"])
