"""The card of a model that no recipe wrote one for, such as an ensemble or the work of a plain `Trainer`."""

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


def default_card(name: str, task: str) -> str:
    metadata = "language: [es]\nlicense: other\nlibrary_name: transformers\ntags: [codifica, clinical, custom_code]"
    about = f"A codifica model for the task `{task}`. Its training data and its scores were not recorded."
    usage = USAGE.format(call=ANNOTATE_CALL)
    return f"---\n{metadata}\n---\n\n# {name}\n\n{about}\n\n## Use\n\n{usage}\n\n## Limits\n\n{LIMITS}\n"
