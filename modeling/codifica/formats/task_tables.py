"""The shared tasks' two tables: CANTEMIST's ranked codes and MEDDOPROF's coded spans."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from codifica.formats.brat import checked_text
from codifica.formats.delimited import numbered_rows
from codifica.model.document import Mention
from codifica.model.errors import CodificaError

NORM_HEADER = ("filename", "text", "span", "code")


def read_coding_table(path: Path) -> dict[str, list[str]]:
    """Each document's codes in the file's order. The gold file has a header, and a prediction has none."""
    codes = defaultdict(list)
    for index, (place, row) in enumerate(numbered_rows(path)):
        if len(row) != 2 or not all(row) or (not index and row[0].lower() == "code"):
            raise CodificaError(f"{place}: expected two columns, a document and then a code")
        if index or row[1].lower() != "code":
            codes[row[0]].append(row[1])
    return dict(codes)


def read_norm_table(path: Path, texts: Mapping[str, str]) -> dict[str, list[Mention]]:
    """Each document's coded spans, which have no label. Offsets must lie within the `texts` given."""
    mentions = defaultdict(list)
    for index, (place, row) in enumerate(numbered_rows(path)):
        if not index and row[-1].lower() == "code":
            continue
        # The 2022 release gives the two offsets a column each.
        span = re.fullmatch(r"(\d+) +(\d+)", " ".join(row[2:-1]))
        if not span or not row[0]:
            raise CodificaError(f"{place}: expected the columns {', '.join(NORM_HEADER)}, with a span such as '10 18'")
        start, end = int(span[1]), int(span[2])
        # The table's own copy of the text is not compared: official tables drop punctuation from it.
        whole = texts.get(row[0]) or None
        text = checked_text(whole, [(start, end)], whole[start:end] if whole else row[1], place)
        mentions[row[0]].append(Mention(start, end, text, "", row[-1]))
    return dict(mentions)
