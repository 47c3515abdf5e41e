import json

import numpy as np
import pytest
import torch

from tests.trainer.toys import (
    Regressor,
    Series,
    Tagger,
    ToyConfig,
    assert_identical,
    build,
    fit,
    newest,
    series,
)
from TTS.errors import ConfigError, RunError
from TTS.trainer import inference_weights

PLAIN = {"dropout": 0.0, "noise": 0.0, "group": 0, "optimizer": "SGD", "lr": 0.5}


def weights(trainer):
    return {name: value.detach() for name, value in trainer.model.named_parameters()}


def one_batch(samples, config):
    examples = Series(samples, config, is_eval=True)
    return examples.collate([examples.load(index, np.random.default_rng(0)) for index in range(len(samples))])


@pytest.mark.parametrize("grad_clip", [0.0, 0.05])
def test_accumulated_batches_give_the_step_of_a_plain_loop(tmp_path, grad_clip):
    trainer = fit(tmp_path, grad_accum_steps=6, grad_clip=grad_clip, **PLAIN)
    model = Tagger(ToyConfig(**PLAIN))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        model.losses(one_batch(series(22), model.config))[1]["loss"].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), grad_clip or 1e9)
        optimizer.step()
    torch.testing.assert_close(weights(trainer), dict(model.named_parameters()))


def test_four_batches_of_four_equal_one_of_sixteen_also_in_a_short_window(tmp_path):
    four = fit(tmp_path / "four", args={"grad_accum_steps": 4}, **PLAIN)
    sixteen = fit(tmp_path / "sixteen", batch_size=16, **PLAIN)
    assert four.total_steps_done == sixteen.total_steps_done == 6
    torch.testing.assert_close(weights(four), weights(sixteen))


def test_eval_metrics_are_over_the_whole_set_with_the_averaged_weights(tmp_path):
    trainer = fit(tmp_path, ema_decay=0.9)
    model = Tagger(ToyConfig()).eval()
    model.load_state_dict(inference_weights(newest(tmp_path)))
    _, expected = model.eval_step(one_batch(series(7, 100), model.config), None)
    assert trainer.eval_metrics == pytest.approx({name: expected[name].item() for name in ("loss", "first_wrong")})


def test_the_average_follows_its_formula(tmp_path):
    average = [Tagger(ToyConfig()).head.bias.detach()]

    def follow(trainer):
        decay = min(0.5, trainer.total_steps_done / (trainer.total_steps_done + 9))
        average.append(decay * average[-1] + (1 - decay) * trainer.model.head.bias.detach())

    fit(tmp_path, ema_decay=0.5, callbacks={"on_train_step_end": follow})
    torch.testing.assert_close(inference_weights(newest(tmp_path))["head.bias"], average[-1])


def test_gradient_checkpointing_computes_blocks_twice_to_the_same_weights(tmp_path):
    results = []
    for recompute in (False, True):
        trainer, calls = build(tmp_path / str(recompute), gradient_checkpointing=recompute, run_eval=False), []
        trainer.model.layers[0][0].register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
        trainer.fit()
        results.append((len(calls), newest(trainer.output_path)["model"]))
    assert results[1][0] == 2 * results[0][0]
    assert_identical(results[0][1], results[1][1])


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_mixed_precision_computes_in_its_type_and_learns_alike(tmp_path, precision, dtype):
    trainer, types = build(tmp_path / "mixed", mixed_precision=True, precision=precision, epochs=10), set()
    trainer.model.head.register_forward_hook(lambda module, inputs, output: types.add(output.dtype))
    trainer.fit()
    assert types == {dtype}
    assert trainer.eval_metrics["loss"] == pytest.approx(
        fit(tmp_path / "full", epochs=10).eval_metrics["loss"], rel=0.2
    )


def test_an_overflow_lowers_the_loss_scale_and_is_no_fault(tmp_path):
    trainer = build(tmp_path, mixed_precision=True, precision="fp16", max_bad_steps=1)
    trainer.progress.loss_scale = 2.0**24
    trainer.fit()
    assert 2**10 < trainer.progress.loss_scale < 2**24
    assert all(value.isfinite().all() for value in weights(trainer).values())


class Poisoned(Tagger):
    bad = (5,)

    def format_batch(self, batch):
        poison = torch.tensor([float("nan") if sample in self.bad else 1.0 for sample in batch["ids"]])
        return batch | {"points": batch["points"] * poison[:, None, None]}


def test_a_nan_loss_skips_the_step_leaves_all_clean_and_names_the_clip(tmp_path, caplog):
    states = []

    def keep(trainer):
        states.append({name: value.clone() for name, value in trainer.model.state_dict().items()})

    fit(tmp_path, Poisoned, callbacks={"on_init_end": keep, "on_train_step_end": keep})
    warnings = [record for record in caplog.records if record.levelname == "WARNING"]
    assert len(warnings) == 3
    for record in warnings:
        assert record.getMessage().endswith("the loss is not finite for series-5.")
        assert_identical(states[record.args[0]], states[record.args[0] - 1])
    assert newest(tmp_path)["optimizer"]["state"][0]["step"] == 15


def test_a_nan_gradient_of_a_finite_loss_is_skipped_too(tmp_path, caplog):
    class Kinked(Tagger):
        def train_step(self, batch, criterion):
            outputs, losses = super().train_step(batch, criterion)
            kink = (self.head.bias.sum() * 0).sqrt() if 5 in batch["ids"] else 0
            return outputs, losses | {"loss": losses["loss"] + kink}

    assert all(value.isfinite().all() for value in weights(fit(tmp_path, Kinked)).values())
    assert caplog.text.count("the gradient is not finite") == caplog.text.count("series-5") == 3


@pytest.mark.parametrize("options", [{"max_bad_steps": 4}, {"max_steps": 4}], ids=["limit", "whole-run"])
def test_many_bad_steps_in_a_row_stop_the_run(tmp_path, options):
    class Ruined(Poisoned):
        bad = series(22)

    with pytest.raises(RunError, match="4 steps in a row were skipped") as stop:
        fit(tmp_path, Ruined, **options)
    assert stop.value.exit_code == 1


def cramped(base, room, where):
    """A model that runs out of memory on more than `room` numbers: in the forward pass, or late in the backward one."""

    def exhaust(*_):
        torch.empty(2**60, dtype=torch.uint8)

    class Cramped(base):
        def forward(self, points):
            if points.numel() > room and where == "forward":
                exhaust()
            if points.numel() > room and self.training:
                points = points.clone().requires_grad_()
                points.register_hook(exhaust)
            return super().forward(points)

    return Cramped


@pytest.mark.parametrize("where", ["forward", "backward"])
@pytest.mark.parametrize(("base", "room"), [(Tagger, 130), (Regressor, 3)])
def test_out_of_memory_splits_the_batch_to_the_same_gradient(tmp_path, caplog, base, room, where):
    options = PLAIN | {"grad_accum_steps": 2, "batch_size": 5, "lr": 0.05}
    tight, roomy = (
        fit(tmp_path / "tight", cramped(base, room, where), **options),
        fit(tmp_path / "roomy", base, **options),
    )
    assert "Out of memory: split a batch" in caplog.text
    torch.testing.assert_close(weights(tight), weights(roomy))
    assert tight.eval_metrics == pytest.approx(roomy.eval_metrics, rel=1e-5)


def test_a_clip_that_cannot_fit_is_named_before_the_first_step(tmp_path):
    trainer = build(tmp_path, cramped(Tagger, 3 * 38, "forward"))
    with pytest.raises(RunError, match="series-16: doesn't fit in memory, even alone"):
        trainer.fit()
    assert trainer.total_steps_done == 0


@pytest.mark.parametrize("workers", [0, 1])
def test_samples_that_vanish_are_skipped_and_recorded_once(tmp_path, caplog, workers):
    class Holed(Tagger):
        missing = (3, 101)

    assert fit(tmp_path, Holed, num_loader_workers=workers, batch_size=1, epochs=2).epochs_done == 2
    records = [json.loads(line) for line in (tmp_path / "skipped_in_training.jsonl").read_text().splitlines()]
    assert [(record["name"], record["kind"]) for record in records] == [
        ("series-3", "missing"),
        ("series-101", "missing"),
    ]
    assert "series-3 has vanished" in caplog.text


def test_a_wrong_target_is_refused_before_the_first_step(tmp_path):
    trainer = build(tmp_path, target_loss="first_wrang")
    with pytest.raises(ConfigError, match="Did you mean first_wrong"):
        trainer.fit()
    assert trainer.total_steps_done == 0


def test_a_model_too_large_for_its_device_is_a_clear_error(tmp_path):
    class Huge(Tagger):
        def to(self, device):
            torch.empty(2**60, dtype=torch.uint8)

    with pytest.raises(RunError, match=r"Out of memory.*smaller model"):
        build(tmp_path, Huge)


def test_on_a_gpu_the_longest_batch_is_tried_again_once_the_optimizer_has_moments(tmp_path):
    trainer, had_moments = build(tmp_path, mixed_precision=True, precision="fp16"), []
    trainer.device, trainer.progress.loss_scale = torch.device("cuda"), 2.0**24  # the tensors stay on the CPU
    trainer.stepper.probe = lambda: had_moments.append(bool(trainer.optimizer[0].state))
    trainer.fit()
    assert had_moments == [False, True]
