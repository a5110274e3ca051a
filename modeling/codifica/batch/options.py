"""The pipeline that a command asks for, in a form that can be sent to other processes, and its progress bar."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from codifica.compact.checkpoint import BUNDLED, SENTENCE_ENCODER, locate
from codifica.compact.tagger import load_compact_pipeline, runs_on_numpy
from codifica.core.task import NO_LOCAL_RULES, LocalRules, Terminology
from codifica.io.lists.terminology import find_terminology
from codifica.pipeline.pipeline import Pipeline, ReviewThreshold
from codifica.pipeline.workers import Workers, limited_threads, thread_count, usual_workers
from codifica.registry.stage import with_document_type


@dataclass(frozen=True)
class PipelineOptions:
    """The command-line options that decide how a pipeline is built."""

    model: str = "cantemist"
    terminology: Path | None = None
    rules: LocalRules = NO_LOCAL_RULES
    #: How a tumour model reads every text: `report` or `case`. By default, it judges each text.
    document_type: str | None = None
    #: The number of processes. By default, several for a model on NumPy and one for a model on torch.
    workers: int | None = None
    min_score: float | None = None
    device: str = "auto"
    int8: bool = False
    scout: str | None = None
    linker: str | None = None
    sentence_encoder: str = SENTENCE_ENCODER

    def build(self, terminology: Terminology | None = None, threads: int | None = None) -> Pipeline:
        """Load the pipeline. With `threads` it starts no workers. A given `terminology` replaces the file."""
        pipeline, workers = self._load(terminology, threads)
        terminology = terminology or pipeline.terminology
        pipeline.terminology = terminology or find_terminology(self.terminology, pipeline.task.scheme)
        if threads is not None:
            limited_threads(threads)
        elif workers > 1:
            pipeline.workers = Workers(self._load_in_worker, workers)
        return pipeline

    def runs_without_torch(self, config: dict[str, Any]) -> bool:
        """Return whether the model with this config runs on NumPy, and no option needs torch."""
        is_plain = self.device in ("auto", "cpu") and not (self.linker or self.int8 or self.scout)
        return is_plain and runs_on_numpy(config)

    def _load_in_worker(self) -> Pipeline:
        return self._load(None, thread_count())[0]

    def _load(self, terminology: Terminology | None, threads: int | None) -> tuple[Pipeline, int]:
        """Return the pipeline, and the number of processes that should run it."""
        source, config = locate(self.model)
        if self.runs_without_torch(config) and (pipeline := load_compact_pipeline(source, config, self.rules)):
            workers = self.workers or usual_workers()
        else:
            workers = self.workers or 1
            threads_each = max(thread_count() // workers, 1) if workers > 1 else None
            pipeline = self._load_on_torch(terminology, threads or threads_each)
        review = {} if self.min_score is None else {"review": ReviewThreshold(self.min_score)}
        return with_document_type(replace(pipeline, stages=pipeline.stages | review), self.document_type), workers

    def _load_on_torch(self, terminology: Terminology | None, threads: int | None) -> Pipeline:
        from codifica.hub.acceleration import accelerate, check_int8_device
        from codifica.hub.loading import load_checkpoint, named_linker
        from codifica.models.tensors import choose_device, limit_torch_threads

        if self.int8:
            check_int8_device(self.device)
        if threads is not None:
            limit_torch_threads(threads)
        device = choose_device("cpu" if self.int8 else self.device)
        model = load_checkpoint(self.model).to(device)
        model.terminology = terminology or find_terminology(self.terminology, model.task.scheme)
        model.rules = self.rules
        if self.linker is not None:
            model.set_linker(named_linker(self.linker, model, self.sentence_encoder))
        return accelerate(model, int8=self.int8, scout=self.scout).pipeline()


def absolute_model(model: str) -> str:
    """Return a model's name in a form that holds in any working folder."""
    return model if model in BUNDLED or not Path(model, "config.json").exists() else os.path.abspath(model)


def progress_bar(notes: int) -> Any:
    """Return a bar that appears after two seconds. Where standard error is a log, it adds a line now and then."""
    interval = 0.2 if os.isatty(2) else 30
    return tqdm(total=max(notes, 0), unit="note", delay=2, mininterval=interval, maxinterval=60, smoothing=0.05)
