import subprocess
import sys

import pytest

LOG = "import logging, codifica; {}; log = logging.getLogger('codifica.x'); log.info('one'); log.warning('two')"


@pytest.mark.parametrize(
    ("set_up", "expected"),
    [
        ("pass", "one\nwarning: two\n"),
        ("logging.getLogger('codifica').setLevel('WARNING')", "warning: two\n"),
        ("logging.basicConfig(format='> %(message)s')", "> one\n> two\n"),
    ],
)
def test_messages_appear_once_and_follow_the_programs_logging(set_up, expected):
    assert subprocess.run([sys.executable, "-c", LOG.format(set_up)], capture_output=True, text=True).stderr == expected
