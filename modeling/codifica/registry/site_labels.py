"""The topography codes as a coder reads them and searches for them."""

from functools import cache

from codifica.core.resources import read_resource
from codifica.registry.site_names import SiteName, known_sites
from codifica.text.phrases import phrase_words, word_classes

_SEVERAL_SUBSITES = "varias sublocalizaciones"


@cache
def site_labels() -> dict[str, str]:
    """Of every code, and of every organ by its three characters."""
    labels = {}
    for organ, listed in read_resource("registry/site_labels.toml").items():
        name, *parts = listed.split("; ")
        subsites = {"8": _SEVERAL_SUBSITES} | {part[0]: part[2:] for part in parts}
        labels[organ] = name
        for code in sorted(site for site in known_sites() if site.startswith(organ)):
            labels[code] = f"{name}: {subsites[code[4]]}" if code[4] in subsites else name
    return labels


def site_synonyms() -> dict[str, list[list[list[str]]]]:
    """The phrases that the registry stage reads as each code, with the choices for each of their words."""
    lists, labels = read_resource("registry/sites.toml"), site_labels()
    classes = word_classes(lists["words"])
    synonyms: dict[str, list[list[frozenset[str]]]] = {code: [] for code in sorted(known_sites())}
    for kind in ("names", "adjectives"):
        for code, listed in lists[kind].items():
            synonyms[code] += phrase_words(listed, classes)
    # A part or a region means nothing without its organ.
    parts = list(lists["parts"].items())
    for key, listed in lists["regions"].items():
        parts += [(SiteName("regions", key, range(0), 0).site(tissue), listed) for tissue in ("C44", "C49")]
    for code, listed in parts:
        organ = [frozenset([word]) for word in labels[code[:3]].split()]
        synonyms[code] += [organ + words for words in phrase_words(listed, classes)]
    return {code: [[sorted(choices) for choices in words] for words in its] for code, its in synonyms.items()}
