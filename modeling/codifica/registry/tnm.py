"""Joining the categories of a TNM stage, which a report may spread over several lines."""

import re
from collections.abc import Sequence
from dataclasses import replace

from codifica.registry.values import Value

#: An N or an M belongs to a T at most so many sentences before it.
_FARTHEST_CATEGORY = 5


def joined_stages(categories: Sequence[Value]) -> list[Value]:
    """Join each T to the N and M that follow it. A bare T is a stage only with an N: it may be a vertebra."""
    stages: list[list[Value]] = []
    for category in categories:
        if "T" in category.value:
            stages.append([category])
            continue
        is_near = bool(stages) and category.segment - stages[-1][-1].segment <= _FARTHEST_CATEGORY
        if is_near and all(earlier.value[0] != category.value[0] for earlier in stages[-1]):
            stages[-1].append(category)
    return [
        replace(stage[0], value=_spelled(stage), words=range(stage[0].words.start, stage[-1].words.stop))
        for stage in stages
        if stage[0].value[0] != "T" or len(stage) > 1
    ]


def _spelled(stage: Sequence[Value]) -> str:
    """Return the stage without spaces, and with a 1 for the letter l that is typed in its place."""
    text = re.sub(r"[ ]|(?<=[yrpc])-", "", "".join(category.value for category in stage)).replace("Tl", "T1")
    return re.sub(r"x|\(..is\)", lambda found: found[0].upper(), text)
