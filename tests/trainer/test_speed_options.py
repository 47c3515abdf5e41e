"""Background checkpoints, `compile` and `--profile` change no result."""

import json
import threading

import pytest
import torch

from tests.trainer.toys import Crash, Regressor, assert_identical, crash_at, fit, newest
from TTS.errors import ConfigError, InputError, RunError
from TTS.trainer import load_checkpoint, saving


def test_training_goes_on_during_a_write_and_the_file_holds_its_own_step(tmp_path, monkeypatch):
    options = {"save_step": 4, "log_model_step": 1000, "max_steps": 7, "run_eval": False, "ema_decay": 0.9}
    fit(tmp_path / "waiting", save_in_background=False, **options)
    write, at_step_6 = saving.write_checkpoint, threading.Event()

    def slow_write(checkpoint, path):
        assert at_step_6.wait(30)
        write(checkpoint, path)

    monkeypatch.setattr(saving, "write_checkpoint", slow_write)
    callbacks = {"on_train_step_end": lambda trainer: trainer.total_steps_done == 6 and at_step_6.set()}
    fit(tmp_path / "busy", callbacks=callbacks, **options)
    waiting, busy = (load_checkpoint(tmp_path / name / "checkpoint_4.pth") for name in ("waiting", "busy"))
    assert waiting["progress"] == busy["progress"]
    assert_identical(*([file["model"], file["ema"], file["optimizer"]["state"]] for file in (waiting, busy)))


def test_a_failed_write_ends_the_run_and_nothing_builds_on_it(tmp_path, monkeypatch):
    write = saving.write_checkpoint

    def no_room_for_the_best(checkpoint, path):
        if path.name == "best_model.pth":
            raise RunError("the disk is full")
        write(checkpoint, path)

    monkeypatch.setattr(saving, "write_checkpoint", no_room_for_the_best)
    with pytest.raises(RunError, match="disk is full"):
        fit(tmp_path, save_step=2, run_eval_steps=4)
    assert newest(tmp_path)["step"] == 2


def test_a_run_that_crashes_finishes_its_write(tmp_path, monkeypatch):
    write = saving.write_checkpoint
    monkeypatch.setattr(saving, "write_checkpoint", lambda *both: (threading.Event().wait(0.3), write(*both)))
    with pytest.raises(Crash):
        fit(tmp_path, save_step=4, callbacks=crash_at(5))
    assert newest(tmp_path)["step"] == 4


@pytest.mark.parametrize(("steps", "traced"), [(1, 1), (6, 5), (12, 5)])
def test_profile_traces_a_few_steps_and_changes_no_weight(tmp_path, steps, traced):
    fit(tmp_path / "plain", max_steps=steps)
    fit(tmp_path / "traced", max_steps=steps, args={"profile": True})
    assert_identical(newest(tmp_path / "plain")["model"], newest(tmp_path / "traced")["model"])
    events = json.loads((tmp_path / "traced/profile.json").read_text())["traceEvents"]
    assert [event.get("name") for event in events].count("backward") == traced
    assert "aten::" in (tmp_path / "traced/profile.txt").read_text()
    assert not list((tmp_path / "plain").glob("profile*"))


def test_options_that_would_do_nothing_are_refused(tmp_path):
    with pytest.raises(InputError, match="--profile"):
        fit(tmp_path, args={"profile": True, "skip_train_epoch": True})
    with pytest.raises(ConfigError, match="compile: Regressor names no blocks"):
        fit(tmp_path, Regressor, compile=True)


@pytest.fixture
def backend():
    """`backend(f)` has `f` compile each graph. The real compiler takes minutes; `make bench` runs that."""
    torch.compiler.reset()
    yield lambda function: torch.compiler.set_stance(force_backend=function)
    torch.compiler.reset()


@pytest.mark.parametrize("recompute", [False, True])
def test_compiled_blocks_train_to_the_same_weights_from_few_graphs(tmp_path, backend, recompute):
    graphs = []
    fit(tmp_path / "plain", dropout=0.0)
    with backend(lambda graph, _: graphs.append(graph) or graph):
        fit(tmp_path / "compiled", dropout=0.0, compile=True, gradient_checkpointing=recompute)
    assert 1 <= len(graphs) <= 2
    torch.testing.assert_close(newest(tmp_path / "compiled")["model"], newest(tmp_path / "plain")["model"])


def test_a_compiler_that_fails_is_a_clear_error(tmp_path, backend):
    def broken(graph, inputs):
        raise OSError("no g++")

    with backend(broken), pytest.raises(RunError, match=r"compile: .* Set it to false"):
        fit(tmp_path, compile=True)
