import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

import codifica
from codifica.models.layers import Crf
from codifica.pipeline.tags import TagSet
from tests import invented, tiny


def test_a_student_learns_from_its_teachers_what_its_gold_lacks(checkpoint, tmp_path):
    gold = [note for note in invented.tumour_notes(30) if "Hodgkin" not in note.text]
    (tmp_path / "notes").mkdir()
    for note in invented.tumour_notes(40, seed=4):
        (tmp_path / f"notes/{note.id}.txt").write_text(
            " ".join(reversed(note.text.splitlines())) + " Alta." * 30, "utf-8"
        )
    teachers = [str(checkpoint("compact")), str(checkpoint("multihead"))]
    overrides = tiny.COMPACT | {"linker": None, "distillation": {"teachers": teachers, "windows": 2}}
    student = codifica.train(
        "compact", gold, tmp_path / "student", None, overrides | {"task": "cantemist"}, unlabelled=[tmp_path / "notes"]
    )
    assert [m.text for m in student.annotate("Se confirma linfoma de Hodgkin tras la TC.").mentions] == [
        "linfoma de Hodgkin"
    ]
    assert "model-labelled" in student.card and str(tmp_path.parent) not in student.card


def test_a_crf_that_agrees_with_its_teacher_has_nothing_to_learn():
    torch.manual_seed(0)
    crf, emissions = Crf(TagSet(["A"], "bioes")), torch.randn(2, 6, 5, requires_grad=True)
    mask = torch.ones(2, 6, dtype=torch.bool)
    crf.loss(emissions, crf.marginals(emissions, mask).detach(), mask).backward()
    assert emissions.grad.abs().max() < 1e-4 and crf.transitions.grad.abs().max() < 0.05


def test_any_corpus_trains_with_its_own_labels_and_codes(tmp_path):
    def relabelled(mention):
        return replace(mention, label="DIAGNOSTICO", code=f"C{mention.code[:2]}.0")

    notes = [replace(note, mentions=[*map(relabelled, note.mentions)]) for note in invented.tumour_notes(20)]
    model = codifica.train("compact", notes, tmp_path, None, tiny.COMPACT | tiny.LINKER)
    [mention] = model.annotate("Diagnóstico: melanoma, pendiente de comité.").mentions
    assert (model.task.scheme.name, mention.label, mention.code) == ("flat", "DIAGNOSTICO", "C87.0")


def test_a_bundled_model_learns_a_new_label_and_code_and_keeps_what_it_knew(root, tmp_path):
    notes = invented.tumour_notes(20)
    for note in notes:
        if (start := note.text.find("fiebre")) >= 0:
            note.mentions.append(codifica.Mention(start, start + 6, "fiebre", "SINTOMA"))
        note.mentions = [replace(m, code="8721/3") if m.text == "melanoma" else m for m in note.mentions]
    model = codifica.train("cantemist-finetune", notes, tmp_path)
    mentions = model.annotate(
        "Acude por fiebre de 3 días. Diagnóstico: melanoma. Antecedente de osteosarcoma."
    ).mentions
    assert [(m.text, m.label[:7]) for m in mentions] == [
        ("fiebre", "SINTOMA"),
        ("melanoma", "MORFOLO"),
        ("osteosarcoma", "MORFOLO"),
    ]
    assert [m.code for m in mentions[1:]] == ["8721/3", "9180/3"]


@pytest.mark.slow
def test_torchrun_trains_on_two_processes_and_saves_once(data, tmp_path):
    settings = tiny.COMPACT | tiny.LINKER | {"splits.dev": ["dev1"], "training.batch_size": 8}
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "codifica"]
    command = ["train", "cantemist", "--data", data.cantemist, "--out", tmp_path / "model"]
    command += [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    ended = subprocess.run([*launch, *command], capture_output=True, text=True, timeout=600)
    assert ended.returncode == 0, ended.stderr[-3000:]
    results = json.loads((tmp_path / "model/run.json").read_bytes())["results"]
    assert results["processes"] == 2 and results["scores"]["NORM"] > 90
    assert ended.stderr.count("saved in") == ended.stderr.count("strict scores") == ended.stderr.count("eval_f1") == 1
