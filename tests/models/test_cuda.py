"""On a machine with CUDA the other tests train and answer there too. These compare it with the CPU."""

import json

import pytest
import torch

import codifica
from tests import invented, tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=[torch.bfloat16, torch.float16], ids=str)
def half(request, monkeypatch):
    """A card without bf16 is played by this one."""
    if request.param == torch.bfloat16 and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this card has no bf16")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: request.param == torch.bfloat16)
    return request.param


def mentions(model, texts):
    return [mention for document in model.annotate(texts) for mention in document.mentions]


def assert_alike(actual, expected, tolerance):
    assert len(expected) > 5
    assert [(m.start, m.end, m.code) for m in actual] == [(m.start, m.end, m.code) for m in expected]
    assert [m.score for m in actual] == pytest.approx([m.score for m in expected], abs=tolerance)


def types_computed_in(encoder):
    seen = set()
    for module in encoder.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_hook(lambda _, inputs, output: seen.add(output.dtype))
    return seen


@pytest.mark.parametrize("name", ["cantemist", "meddoprof"])
@pytest.mark.parametrize("batch_size", [1, 128])
def test_a_bundled_model_answers_as_on_the_cpu(root, name, batch_size):
    texts = [path.read_text(encoding="utf-8") * 2 for path in sorted(root.glob("examples/*/*.txt"))]
    model = codifica.load(name)
    expected, identity = mentions(model, texts), model.identity
    model.config.batch_size = batch_size
    assert_alike(mentions(model.to("cuda"), texts), expected, 1e-4)
    assert model.identity == identity


@pytest.mark.parametrize("name", ["multihead", "two-experts", "joint", "ensemble"])
def test_a_pretrained_encoder_answers_in_half_precision(checkpoint, half, name):
    texts = [note.text for note in (invented.occupation_notes if name == "joint" else invented.tumour_notes)(6)]
    model = codifica.load(checkpoint(name))
    expected = mentions(model, texts)
    seen = types_computed_in(model)
    assert_alike(mentions(model.to("cuda"), texts), expected, 0.02)
    assert half in seen


@pytest.mark.parametrize("name", ["seq2seq", "semantic"])
def test_a_linker_runs_where_its_tagger_does(checkpoint, name):
    texts = [note.text for note in invented.occupation_notes(6)]
    by_device = {}
    for device in ("cpu", "cuda"):
        model = codifica.load(checkpoint("occupations")).to(device)
        model.set_linker(codifica.load(checkpoint(name)))
        by_device[device] = mentions(model, texts)
        assert getattr(model.linker, "encoder", model.linker).device.type == device
    assert_alike(by_device["cuda"], by_device["cpu"], 1e-4)


@pytest.mark.parametrize("recipe", ["cantemist", "cantemist-multihead"])
def test_training_in_mixed_precision_learns(data, tmp_path, half, recipe):
    overrides = tiny.COMPACT | tiny.LINKER if recipe == "cantemist" else tiny.quick_paper(data.bert)
    seen = set()

    def note_type(module, inputs, output):
        if isinstance(module, torch.nn.Linear) and module.training:
            seen.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note_type):
        codifica.train(
            recipe, data.cantemist, tmp_path, data.tumour_codes, overrides | {"training.mixed_precision": True}
        )
    results = json.loads((tmp_path / "run.json").read_bytes())["results"]
    assert seen == {half}
    assert results["hardware"] == torch.cuda.get_device_name() and results["scores"]["NORM"] > 90


def test_the_command_takes_the_gpu_for_a_pretrained_encoder_or_when_told_to(cli, checkpoint):
    def allocations(*options):
        before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
        assert "8720/3" in cli("annotate", "-", *options, stdin=b"La biopsia muestra melanoma.").out
        return torch.cuda.memory_stats().get("allocation.all.allocated", 0) - before

    assert allocations("--device", "cuda") > 0 == allocations()
    assert allocations("-m", checkpoint("multihead")) > 0 == allocations("-m", checkpoint("multihead"), "--device=cpu")
