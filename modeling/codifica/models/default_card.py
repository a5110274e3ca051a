"""What every model card has, and the card of a model that no recipe wrote one for, such as a plain `Trainer`'s."""

import json
from collections.abc import Sequence
from typing import Any

LIMITS = """\
- Codes are suggestions for a person to review, not a diagnosis or a registry's final word.
- Published case reports are not hospital records. Measure a model on your own notes before you rely on it.
- It reads Spanish. `negated`, `uncertain` and `family` come from cue rules, which miss some phrasings.
- A model trained on patient notes can hold their words in its vocabulary. Keep such a model private."""

USAGE = """\
```python
from transformers import AutoModel

model = AutoModel.from_pretrained("FOLDER_OR_REPOSITORY", trust_remote_code=True)
{call}
```

With codifica installed, `codifica.load("FOLDER_OR_REPOSITORY")` gives the same model and runs no remote code."""
ANNOTATE_CALL = 'print(model.annotate("Albañil de 58 años con un linfoma.").to_dict())'
LINK_CALL = 'print(model.link(["albañil"], top_k=5))'
CITATIONS = """\
The models of Vicomtech's two papers, which codifica implements, are cited as:

```bibtex
@inproceedings{garcia-pablos2020cantemist,
  author    = {Garc{\\'i}a-Pablos, Aitor and Perez, Naiara and Cuadros, Montse},
  title     = {Vicomtech at {CANTEMIST} 2020},
  booktitle = {Proceedings of the Iberian Languages Evaluation Forum (IberLEF 2020)},
  series    = {CEUR Workshop Proceedings},
  volume    = {2664},
  pages     = {489--498},
  year      = {2020}
}

@inproceedings{zotova2021meddoprof,
  author    = {Zotova, Elena and Garc{\\'i}a-Pablos, Aitor and Cuadros, Montse},
  title     = {Vicomtech at {MEDDOPROF}: Automatic Information Extraction and Disambiguation in Clinical Text},
  booktitle = {Proceedings of the Iberian Languages Evaluation Forum (IberLEF 2021)},
  series    = {CEUR Workshop Proceedings},
  volume    = {2943},
  year      = {2021}
}
```"""
#: Invented sentences for the Hub's widget, by task, and last a bare term for a linker.
_EXAMPLES = {
    "cantemist": [
        "Adenocarcinoma de pulmón con metástasis óseas.",
        "Sin datos de linfoma.",
        "melanoma nodular",
    ],
    "meddoprof": ["Varón de 58 años, albañil de profesión, que consulta por tos.", "Su hija es enfermera.", "albañil"],
}


def card_metadata(task: str | None, base_models: Sequence[str] | None, is_linker: bool) -> dict[str, Any]:
    """Return what every card's front matter has. A task that is no shared task has no dataset or examples to name."""
    examples = _EXAMPLES.get(task or "", [])
    metadata = {
        "language": ["es"],
        "license": "other",
        "library_name": "transformers",
        "pipeline_tag": "text-classification" if is_linker else "token-classification",
        "tags": ["codifica", "clinical", "custom_code"],
        "datasets": [task] if examples else [],
        "base_model": list(base_models or ()),
        "widget": [{"text": text} for text in (examples[-1:] if is_linker else examples[:-1])],
    }
    return {name: value for name, value in metadata.items() if value}


def write_default_card(config: Any, task: str) -> str:
    is_linker = config.model_type.endswith("linker")
    metadata = card_metadata(task, getattr(config, "base_models", None), is_linker)
    # Nothing recorded what it was trained on.
    metadata.pop("datasets", None)
    front = "\n".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in metadata.items())
    about = f"A codifica model for the task `{task}`. Its training data and its scores were not recorded."
    sections = {
        "Use": USAGE.format(call=LINK_CALL if is_linker else ANNOTATE_CALL),
        "Limits": LIMITS,
        "Citation": CITATIONS,
    }
    body = "".join(f"\n## {heading}\n\n{text}\n" for heading, text in sections.items())
    return f"---\n{front}\n---\n\n# {config.name}\n\n{about}\n{body}"
