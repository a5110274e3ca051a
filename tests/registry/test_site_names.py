import re

from codifica.core.resources import read_resource, resource_text
from codifica.registry.site_names import known_sites


def test_every_subsite_can_be_given(corpora):
    rows = (corpora.parent / "registry/topography.tsv").read_text(encoding="utf-8").splitlines()[1:]
    assert known_sites() == {row[:5] for row in rows}


def test_the_word_list_keeps_to_its_notation():
    lists = read_resource("registry/sites.toml")
    patterns = " , ".join(listed for table in lists.values() if isinstance(table, dict) for listed in table.values())
    assert re.findall(r"\[[^\]]*\s[^\]]*\]|[A-ZÁÉÍÓÚÑáéíóúñ]", patterns) == []
    assert set(re.findall(r"C\d\d\.\d", resource_text("registry/morphology.toml"))) <= known_sites()
