"""The pipeline that a command asks for, in a form that can be sent to other processes, and its progress bar."""

import gc
import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from codifica.compact.checkpoint import BUNDLED, SENTENCE_ENCODER, locate
from codifica.compact.tagger import load_compact_pipeline, runs_on_numpy
from codifica.core.errors import CodificaError
from codifica.core.task import NO_LOCAL_RULES, LocalRules, Task, Terminology
from codifica.io.lists.local_rules import read_rules, read_terms
from codifica.io.lists.terminology import find_terminology
from codifica.pipeline.pipeline import Pipeline, ReviewThreshold
from codifica.pipeline.workers import Workers, limited_threads, thread_count, usual_workers
from codifica.registry.stage import with_document_type

logger = logging.getLogger(__name__)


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


def read_local_rules(
    model: str, rules_file: Path | None, terms_file: Path | None, stored: LocalRules = NO_LOCAL_RULES
) -> LocalRules:
    """Read the files of `--rules` and `--terms`. Each replaces its own part of the rules that a project `stored`."""
    rules = replace(read_rules(rules_file), terms=stored.terms) if rules_file else stored
    if not terms_file:
        return rules
    if not (task := locate(model)[1].get("task")):
        raise CodificaError(f"{model}: not a codifica model; its config has no task")
    return replace(rules, terms=read_terms(terms_file, Task.from_dict(task)))


def build_pipeline(options: PipelineOptions) -> Pipeline:
    """Build a command's pipeline, with the collector paused: it would walk the many new objects again and again."""
    gc.disable()
    try:
        return options.build()
    finally:
        gc.freeze()
        gc.enable()


def hint_at_descriptions(pipeline: Pipeline) -> None:
    """Tell the user how to get descriptions, if the codes have none and an official list exists."""
    if pipeline.terminology is None and pipeline.task.scheme.official_list:
        logger.info("note: `codifica terminology` downloads the official code lists, which give codes descriptions")


def absolute_model(model: str) -> str:
    """Return a model's name in a form that holds in any working folder."""
    return model if model in BUNDLED or not Path(model, "config.json").exists() else os.path.abspath(model)


def progress_bar(notes: int = 0) -> Any:
    """Return a bar that appears after two seconds. Where standard error is a log, it is seldom updated."""
    interval = 0.2 if os.isatty(2) else 30
    return tqdm(total=max(notes, 0), unit="note", delay=2, mininterval=interval, maxinterval=60, smoothing=0.05)
