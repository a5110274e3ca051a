"""How many of the flags in a table of site against morphology the edit checks raise, and how many others.

The table is tab-separated, with a family on each row: its `morphologies`, its `sites`, and a `rule` that says whether
it is usual `only` there or `not` there.
"""

import argparse
import csv
import sys
from itertools import product
from pathlib import Path

from codifica.io.exports.terminal import print_table
from codifica.registry.checks import failed_checks
from codifica.registry.codes import is_among, is_reportable
from codifica.registry.morphology import bundled_terms
from codifica.registry.site_names import known_sites

#: A morphology and a topography.
Pair = tuple[str, str]


def flags_by_family(families: list[dict[str, str]], pairs: set[Pair]) -> list[set[Pair]]:
    """Return the pairs that the table flags, for each family that has any."""
    flags, morphologies = [], {morphology for morphology, _ in pairs}
    for family in families:
        members = [code for code in morphologies if code[:4] in family["morphologies"].split()]
        sites = {site for site in known_sites() if is_among(site, family["sites"]) == (family["rule"] == "not")}
        flags.append(pairs.intersection(product(members, sites)))
    return list(filter(None, flags))


def compare(families: list[dict[str, str]], morphologies: set[str]) -> dict[str, object]:
    pairs = {pair for pair in product(morphologies, known_sites()) if is_reportable(*pair)}
    raised = {pair for pair in pairs if "the morphology is unusual at this site" in failed_checks(*pair)}
    by_family = flags_by_family(families, pairs)
    expected = set[Pair]().union(*by_family)
    shares = [100 * len(flags & raised) / len(flags) for flags in by_family]
    return {
        "the table's flags": len(expected),
        "raised, %": 100 * len(expected & raised) / len(expected),
        "mean of the families, %": sum(shares) / len(shares),
        "lowest family, %": min(shares),
        "of ours, not in the table, %": 100 * len(raised - expected) / len(raised),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    with parser.parse_args().table.open(encoding="utf-8", newline="") as file:
        families = list(csv.DictReader(file, delimiter="\t"))
    listed = {f"{histology}/3" for family in families for histology in family["morphologies"].split()}
    morphologies = {"the table's, as /3": listed, "ICD-O-3.2, where reportable": set(bundled_terms().codes)}
    print_table([{"morphologies": name} | compare(families, codes) for name, codes in morphologies.items()], sys.stdout)


if __name__ == "__main__":
    main()
