"""Answers from checkpoints, as someone without codifica gets them. Run as a script with the checkpoints' names."""

import json
import subprocess
import sys

TEXT = "La biopsia muestra linfoma de Hodgkin. Su hermano es médico de familia."


def answers(model):
    is_linker = "linker" in model.config.model_type
    terms = [[code.to_dict() for code in codes] for codes in model.link(["melanoma", "albañil"])]
    return {"terms": terms, "record": None if is_linker else model.annotate(TEXT).to_dict()}


def agree(found, model):
    """Return whether answers given without codifica are the model's. A paper's model then gives only its codes."""
    expected = answers(model)
    if not hasattr(model, "host"):
        return found == expected
    found, expected = (
        (
            [[code["code"] for code in codes[:1]] for codes in side["terms"]],
            [(m["start"], m["end"], m["code"], round(m["score"], 3)) for m in side["record"]["mentions"]],
        )
        for side in (found, expected)
    )
    return found == expected


def answers_without_codifica(sources, folder, environment=None, **arguments):
    command = [sys.executable, "-P", __file__, json.dumps(arguments), *map(str, sources)]
    ended = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()[-3000:]
    # Only progress bars. transformers tells of each download of code, unless a revision is pinned.
    said = [line for line in ended.stderr.decode().splitlines() if line.strip() and "%|" not in line]
    said = [line for line in said if not line.startswith("codifica is not installed")]
    assert not said or (environment and "HF_ENDPOINT" in environment and "revision" not in arguments), said
    return [json.loads(line) for line in ended.stdout.splitlines()]


if __name__ == "__main__":
    sys.modules["codifica"] = None
    from transformers import AutoModel, AutoTokenizer, pipeline

    hub_arguments = json.loads(sys.argv[1])
    for source in sys.argv[2:]:
        result = answers(model := AutoModel.from_pretrained(source, trust_remote_code=True, **hub_arguments))
        if result["record"] and not hub_arguments:
            assert pipeline(model=source, trust_remote_code=True)(TEXT) == result["record"]
        if hasattr(model, "tag_head") and not hub_arguments:
            batch = AutoTokenizer.from_pretrained(source, trust_remote_code=True)(TEXT, return_tensors="pt")
            tags = [model.config.id2label[tag] for tag in model(**batch).logits[0].argmax(-1).tolist() if tag]
            stock = pipeline("token-classification", model=source, trust_remote_code=True)
            assert [token["entity"] for token in stock(TEXT)] == tags
        print(json.dumps(result))
