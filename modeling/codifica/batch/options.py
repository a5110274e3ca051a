"""The pipeline that a command asks for, in a form that can be sent to other processes, and its progress bar."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from codifica.compact.checkpoint import SENTENCE_ENCODER, locate
from codifica.compact.loading import load_compact_pipeline, runs_on_numpy
from codifica.core.local_rules import NO_LOCAL_RULES, LocalRules
from codifica.core.task import Terminology
from codifica.io.lists.terminology import find_terminology
from codifica.pipeline.pipeline import Pipeline
from codifica.pipeline.stages import ReviewThreshold
from codifica.pipeline.workers import Workers, limited_threads, thread_count, usual_workers
from codifica.registry.stage import with_document_type

# MERGED The pipeline that a command asks for, in a form that can be sent to other processes.


@dataclass(frozen=True)
class PipelineOptions:
    model: str = "cantemist"
    terminology: Path | None = None
    linker: str | None = None
    sentence_encoder: str = SENTENCE_ENCODER
    device: str = "auto"
    int8: bool = False
    scout: str | None = None
    min_score: float | None = None
    rules: LocalRules = NO_LOCAL_RULES
    #: Processes. By default, several for a model on NumPy and one for a model on torch.
    workers: int | None = None
    #: How a tumour model reads every text: `report` or `case`. By default, as each text looks.
    document_type: str | None = None

    def build(self, terminology: Terminology | None = None, threads: int | None = None) -> Pipeline:
        """A `terminology` that was already read spares another machine the file."""
        pipeline, workers = self._build(terminology, threads)
        known = terminology or pipeline.terminology
        pipeline.terminology = known or find_terminology(self.terminology, pipeline.task.scheme)
        if threads is not None:
            limited_threads(threads)
        elif workers > 1:
            pipeline.workers = Workers(self._worker_pipeline, workers)
        return pipeline

    def _worker_pipeline(self) -> Pipeline:
        return self._build(None, thread_count())[0]

    def _build(self, terminology: Terminology | None, threads: int | None) -> tuple[Pipeline, int]:
        if self.int8:
            from codifica.hub.acceleration import check_int8_device

            check_int8_device(self.device)
        source, config = locate(self.model)
        if self._needs_no_torch(config) and (pipeline := load_compact_pipeline(source, config, self.rules)):
            workers = self.workers or usual_workers()
        else:
            workers = self.workers or 1
            share = max(thread_count() // workers, 1) if workers > 1 else None
            pipeline = self._build_on_torch(terminology, threads or share)
        review = {} if self.min_score is None else {"review": ReviewThreshold(self.min_score)}
        return with_document_type(replace(pipeline, stages=pipeline.stages | review), self.document_type), workers

    @property
    def stays_on_cpu(self) -> bool:
        return self.device == "cpu" or self.int8 or self._needs_no_torch(locate(self.model)[1])

    def _needs_no_torch(self, config: Mapping[str, Any]) -> bool:
        is_plain = self.device in ("auto", "cpu") and not (self.linker or self.int8 or self.scout)
        return is_plain and runs_on_numpy(config)

    def _build_on_torch(self, terminology: Terminology | None, threads: int | None) -> Pipeline:
        from codifica.hub.acceleration import accelerate
        from codifica.hub.devices import choose_device, limit_torch_threads
        from codifica.hub.loading import load_checkpoint, named_linker

        if threads is not None:
            limit_torch_threads(threads)
        device = choose_device("cpu" if self.int8 else self.device)
        model = load_checkpoint(self.model).to(device)
        model.terminology = terminology or find_terminology(self.terminology, model.task.scheme)
        model.rules = self.rules
        if self.linker is not None:
            model.set_linker(named_linker(self.linker, model, self.sentence_encoder))
        return accelerate(model, int8=self.int8, scout=self.scout).pipeline()


# MERGED The progress bar of a run.

_QUIET_SECONDS = 2


def progress_bar(notes: int) -> Any:
    # A terminal gets a bar. A log gets a line now and then.
    interval = 0.2 if os.isatty(2) else 30
    return tqdm(
        total=max(notes, 0), unit="note", delay=_QUIET_SECONDS, mininterval=interval, maxinterval=60, smoothing=0.05
    )
