import re

from codifica.core.resources import resource_text
from codifica.registry.morphology import in_current_edition


def test_every_morphology_that_can_be_given_is_in_the_current_edition(corpora):
    rows = (corpora.parent / "registry/icd-o-3.2.tsv").read_text(encoding="utf-8").splitlines()
    listed = {match[0] for row in rows if (match := re.match(r"\d{4}/\d", row))}
    assert set(re.findall(r"\b[89]\d{3}/\d\b", resource_text("registry/terms.toml"))) <= listed
    given = {
        in_current_edition(f"{histology}/{behaviour}") for histology in range(8000, 10_000) for behaviour in "012369"
    }
    # By rule F of ICD-O, a report may state that a listed carcinoma is in situ.
    assert {code.replace("/2", "/3") for code in given - listed} <= listed
