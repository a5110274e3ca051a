import json

import pytest
from transformers import Trainer

import codifica
from tests import tiny

SHORT = tiny.COMPACT | {"linker": None, "training.epochs": 3, "training.checkpoint_steps": 4}
SHORT |= {"sampling.empty_share": 0.5, "half_precision_file": False}


def test_a_stopped_run_resumes_to_the_model_that_the_same_seed_gives(data, tmp_path, monkeypatch, caplog):
    whole = codifica.train("cantemist", data.cantemist, tmp_path / "whole", overrides=SHORT)
    other = codifica.train("cantemist", data.cantemist, tmp_path / "other", overrides=SHORT | {"seed": 1})
    step = Trainer.training_step

    def dying_step(trainer, *arguments):
        if trainer.state.global_step == 13:
            raise KeyboardInterrupt
        return step(trainer, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "training_step", dying_step)
        codifica.train("cantemist", data.cantemist, tmp_path / "stopped", overrides=SHORT)
    # As a kill in mid-save leaves it.
    (tmp_path / "stopped/checkpoints/tagger/checkpoint-12/trainer_state.json").write_bytes(b"{")
    resumed = codifica.train("cantemist", data.cantemist, tmp_path / "stopped", None, SHORT | {"heads.batch_size": 2})
    assert "resuming from step 8" in caplog.text
    assert resumed.identity == whole.identity != other.identity
    assert not (tmp_path / "stopped/checkpoints").exists()


def test_training_stops_early_and_keeps_the_checkpoint_with_the_best_span_f1(data, tmp_path, monkeypatch):
    scores, weights = iter([0.2, 0.9, 0.5, 0.6]), []

    def scripted(model):
        def compute(evaluation):
            weights.append(model.tag_head.weight.detach().clone())
            return {"f1": next(scores)}

        return compute

    monkeypatch.setattr("codifica.training.taggers.training.SpanF1", scripted)
    overrides = SHORT | {"splits.dev": ["dev1"], "training.patience": 2, "training.epochs": 50}
    model = codifica.train("cantemist", data.cantemist, tmp_path, overrides=overrides)
    assert [model.tag_head.weight.equal(seen) for seen in weights] == [False, True, False, False]


def test_a_folder_with_something_else_in_it_is_left_alone(checkpoint, data, tmp_path):
    with pytest.raises(codifica.CodificaError, match=r"begun with sampling\.empty_share=1"):
        codifica.train("cantemist", data.cantemist, checkpoint("compact"), overrides=SHORT)
    with pytest.raises(codifica.CodificaError, match="begun with other data"):
        codifica.train("cantemist", data.cantemist, checkpoint("compact"), overrides=tiny.WORDS)
    (tmp_path / "tesis.docx").touch()
    with pytest.raises(codifica.CodificaError, match="not a training run"):
        codifica.train("cantemist", data.cantemist, tmp_path, overrides=SHORT)


def test_a_window_too_long_for_the_encoder_is_refused(data):
    with pytest.raises(codifica.CodificaError, match="takes 602 positions, but the encoder has 512"):
        codifica.new_tagger(
            "cantemist-multihead", data.cantemist, None, {"encoder.name": data.bert, "heads.window": 400}
        )


def test_frozen_layers_get_no_updates(data):
    overrides = {"encoder.name": data.bert, "encoder.frozen_layers": 1}
    encoder = codifica.new_tagger("cantemist-distilbert", data.cantemist, overrides=overrides).encoder
    trained = {name.split(".")[2] for name, parameter in encoder.named_parameters() if parameter.requires_grad}
    assert trained == {"1"}


def test_the_nine_model_procedure_builds_five_ensembles_and_goes_on_where_it_was(cli, data, tmp_path, monkeypatch):
    settings = tiny.quick_paper(data.bert, epochs=1) | {
        "splits.test": ["dev2"],
        "rotations": ["dev1", "sample1", "sample2"],
    }
    settings |= {"systems.scibert.encoder.name": data.narrow_bert}
    settings |= {"systems.two-experts.second_encoder.name": data.narrow_bert}
    command = ["train", "cantemist-paper", "--data", data.cantemist, "--out", tmp_path]
    command += [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    begun, train = [], Trainer.train

    def counted(trainer, **arguments):
        begun.append(trainer.model.config.name)
        if len(begun) == 5:
            raise KeyboardInterrupt
        return train(trainer, **arguments)

    monkeypatch.setattr(Trainer, "train", counted)
    assert cli(*command).status != 0
    table = cli(*command).out
    assert len(begun) == 10 and begun[4] == begun[5]
    assert [line.split()[0] for line in table.splitlines()[2:-1]] == [
        *dict.fromkeys(begun),
        "S1",
        "S2",
        "S3",
        "S4",
        "S5",
        "its",
    ]
    assert len(codifica.load(tmp_path / "S4").members) == 9
    assert [len(member.members) for member in codifica.load(tmp_path / "S5").members] == [3, 3, 3]
