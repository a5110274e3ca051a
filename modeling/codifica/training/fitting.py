"""Running a recipe's schedule with the `Trainer`, resumably, and pushing its checkpoints."""

import json
import logging
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import EarlyStoppingCallback, PrinterCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_callback import ProgressCallback

from codifica.core.errors import CodificaError
from codifica.models.base import hosted
from codifica.models.tensors import choose_device, fast_half_precision, quietly
from codifica.training.dataset import Mixture
from codifica.training.recipe import Schedule

logger = logging.getLogger(__name__)

_LOSS_REPORTS = 20


class PushCheckpoints(TrainerCallback):
    """A `Trainer` callback that pushes a complete repository at each checkpoint, which the Trainer's own pushes do not.

    A failed push is only a warning, so that it cannot cost the run.
    """

    def __init__(self, repo_id: str, private: bool = True) -> None:
        self._repo_id, self._private = repo_id, private

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero:
            model, message = hosted(kwargs["model"]), f"Step {state.global_step}"
            try:
                model.push_to_hub(self._repo_id, private=self._private, commit_message=message)
            except CodificaError as error:
                logger.warning(f"{error}")


class _Progress(ProgressCallback):
    """The progress bar, with its reports on standard error rather than on standard output."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        shown = {key: value for key, value in logs.items() if key in ("epoch", "loss", "eval_f1")}
        if state.is_world_process_zero and len(shown) > 1 and self.training_bar is not None:
            self.training_bar.write(", ".join(f"{key} {value:.4g}" for key, value in shown.items()), sys.stderr)


class _RedrawWindows(TrainerCallback):
    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        kwargs["train_dataloader"].dataset.draw(int(state.epoch or 0))


def fit(
    model: Any,
    schedule: Schedule,
    folder: Path,
    seed: int,
    callbacks: Sequence[TrainerCallback] = (),
    trainer_class: Any = Trainer,
    **trainer_arguments: Any,
) -> list[dict[str, float]]:
    """Train in place, from the last whole checkpoint in `folder` if there is one, and return the log.

    With an `eval_dataset`, the checkpoint with the best `f1` is the one that is kept.
    """
    dataset, evaluates = trainer_arguments["train_dataset"], trainer_arguments.get("eval_dataset") is not None
    arguments, added = _arguments(schedule, folder, seed, evaluates), [_Progress(), *callbacks]
    if evaluates and schedule.patience:
        added.append(EarlyStoppingCallback(schedule.patience))
    if isinstance(dataset, Mixture):
        added.append(_RedrawWindows())
        if dataset.batch_size is not None:
            arguments.train_sampling_strategy = "sequential"
    optimizers = (_optimizer(model.to(arguments.device), schedule), None)
    try:
        trainer = trainer_class(model, arguments, callbacks=added, optimizers=optimizers, **trainer_arguments)
    except (RuntimeError, ValueError) as error:
        if not schedule.report_to:
            raise
        raise CodificaError(f"report_to: {error}") from error
    trainer.remove_callback(PrinterCallback)
    if checkpoint := _last_checkpoint(folder):
        logger.info(f"resuming from step {checkpoint.name.removeprefix('checkpoint-')}")
    # Gradients that decay towards zero otherwise make a CPU several times slower.
    torch.set_flush_denormal(True)
    try:
        with quietly():
            trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    finally:
        torch.set_flush_denormal(False)
    # Mixed precision is wrapped around `forward`, and would outlive training.
    trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    model.eval()
    return list(trainer.state.log_history)


def _arguments(schedule: Schedule, folder: Path, seed: int, evaluates: bool) -> TrainingArguments:
    device = choose_device()
    half = fast_half_precision(device) if schedule.mixed_precision else None
    strategy = "steps" if schedule.checkpoint_steps else "epoch"
    return TrainingArguments(
        output_dir=str(folder),
        seed=seed,
        num_train_epochs=schedule.epochs,
        max_steps=schedule.steps or -1,
        per_device_train_batch_size=schedule.batch_size,
        per_device_eval_batch_size=schedule.batch_size,
        gradient_accumulation_steps=schedule.accumulation,
        learning_rate=schedule.learning_rate,
        warmup_steps=schedule.warmup,
        max_grad_norm=schedule.max_gradient_norm,
        use_cpu=device.type == "cpu",
        bf16=half == torch.bfloat16,
        fp16=half == torch.float16,
        save_strategy=strategy,
        save_steps=schedule.checkpoint_steps or 1,
        # The one before the last stays, in case a kill cuts the last one short.
        save_total_limit=2,
        eval_strategy=strategy if evaluates else "no",
        eval_steps=schedule.checkpoint_steps,
        load_best_model_at_end=evaluates,
        metric_for_best_model="f1" if evaluates else None,
        restore_callback_states_from_checkpoint=True,
        label_names=["labels"],
        remove_unused_columns=False,
        dataloader_pin_memory=device.type == "cuda",
        logging_steps=1 / _LOSS_REPORTS,
        ddp_find_unused_parameters=True,
        disable_tqdm=True,
        report_to=schedule.report_to or "none",
    )


def _optimizer(model: torch.nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Return AdamW with the heads' own learning rate, and with no weight decay on biases and norms."""
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            is_head = not name.startswith("encoder.")
            rate = (is_head and schedule.head_learning_rate) or schedule.learning_rate
            groups.setdefault((rate, schedule.weight_decay if parameter.dim() > 1 else 0), []).append(parameter)
    settings = [{"params": group, "lr": rate, "weight_decay": decay} for (rate, decay), group in groups.items()]
    return torch.optim.AdamW(settings, fused=True)


def _last_checkpoint(folder: Path) -> Path | None:
    """Return the last whole checkpoint. The Trainer writes its state last, so one with a readable state is whole."""
    for checkpoint in sorted(folder.glob("checkpoint-*"), key=lambda path: -int(path.name.rpartition("-")[2])):
        try:
            json.loads((checkpoint / "trainer_state.json").read_bytes())
        except (OSError, ValueError):
            continue
        return checkpoint
    return None


@torch.no_grad()
def copy_shared_rows(
    new: Iterable[torch.Tensor], new_names: Iterable[object], old: Iterable[torch.Tensor], old_names: Iterable[object]
) -> None:
    """Copy each row of the old weights into the row of the new ones that has the same name, such as a tag or a code."""
    old_rows = {name: row for row, name in enumerate(old_names)}
    shared = {row: old_rows[name] for row, name in enumerate(new_names) if name in old_rows}
    for new_tensor, old_tensor in zip(new, old, strict=True):
        new_tensor[list(shared)] = old_tensor[list(shared.values())]
