"""The site of a case's principal tumour, against the ICD-10 code that CodiEsp's own coders gave the case.

python benchmarks/case_sites.py CODIESP dev [--model MODEL]

A case counts if its coders gave it one primary site from C00 to C75. Bone, soft tissue and melanoma of no stated
site are left out, because ICD-10 files those by their type and ICD-O-3 by where they are.
"""

import argparse
import sys
from pathlib import Path

from codifica import Document
from codifica.batch.options import PipelineOptions
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table
from codifica.registry.codes import is_among

PRIMARY_SITES, LEFT_OUT = "C00-C75", "C40 C41 C45-C47 C49 C43.9"


def coded_site(case: Document) -> str | None:
    """Return the first three characters of the case's one primary site, as ICD-O-3 has them."""
    codes = {mention.code for mention in case.mentions if is_among(mention.code or "", PRIMARY_SITES)}
    sites = {"C44" if code[:3] in ("C43", "C4A") else code[:3] for code in codes}
    return sites.pop() if len(sites) == 1 and not any(is_among(code, LEFT_OUT) for code in codes) else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("split")
    parser.add_argument("--model", default="cantemist")
    arguments = parser.parse_args()
    cases = [case for case in read_splits(arguments.corpus)[arguments.split] if coded_site(case)]
    records = PipelineOptions(arguments.model).build().annotate(cases)
    right = sum(
        bool(record.tumours) and record.tumours[0].topography[:3] == coded_site(case)
        for case, record in zip(cases, records, strict=True)
    )
    print_table([{"site, per cent": 100 * right / len(cases), "right": right, "of": len(cases)}], sys.stdout)


if __name__ == "__main__":
    main()
