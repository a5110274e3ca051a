"""Under `torchrun`, every process trains and one writes."""

import os
from typing import Any

from accelerate import PartialState

from codifica.models.hardware import choose_device


def processes() -> Any:
    """Joins the process group, if this process was launched as one of several."""
    is_launched = int(os.environ.get("WORLD_SIZE", "1")) > 1
    return PartialState(cpu=choose_device().type == "cpu") if is_launched else _Alone()


class _Alone:
    is_main_process, num_processes = True, 1

    def wait_for_everyone(self) -> None:
        pass
