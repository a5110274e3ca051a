"""A recipe's licence as a model card must give it."""

import re

#: Those of the Hub's identifiers that a model of this kind is likely to have.
_IDENTIFIERS = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsl-1.0 cc cc-by-2.0
    cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0
    cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 creativeml-openrail-m epl-1.0 epl-2.0
    eupl-1.1 eupl-1.2 gpl gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1 lgpl-3.0 mit mpl-2.0 odbl odc-by openrail openrail++ other
    unknown unlicense
"""


def licence_metadata(licence: str) -> dict[str, str]:
    """The Hub refuses a card whose `license` is not its own. Any other is `other`, with a name."""
    name = re.sub(r"[^a-z0-9.+]+", "-", re.sub(r"\blicen[cs]e\b|\bversion\b", "", licence.lower())).strip("-")
    if name in _IDENTIFIERS.split():
        return {"license": name}
    return {"license": "other"} | ({"license_name": name.replace("+", "")} if name else {})
