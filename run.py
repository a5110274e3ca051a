"""Run a command in the project's own environment, which is set up on first use from pinned versions.

python3 run.py codifica annotate examples/cantemist
python3 run.py pytest
"""

# So that an older Python gets as far as the message that it is too old.
from __future__ import annotations

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
#: The extra that each command needs. Any other gets the base install.
EXTRAS = {"pytest": "test", "ruff": "dev", "mypy": "dev"}


def set_up(extra: str | None) -> None:
    pins = ROOT / "constraints.txt"
    digest = hashlib.sha256(pins.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = ENVIRONMENT / f"installed-{extra or 'base'}"
    if stamp.is_file() and stamp.read_text(encoding="ascii") == digest:
        return
    print("Setting up .venv, which takes a few minutes the first time.", file=sys.stderr)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-c", pins.name, "-e"]
    if subprocess.call([PROGRAMS / "python", *install, f".[{extra}]" if extra else "."], cwd=ROOT, stdout=sys.stderr):
        sys.exit("error: the install failed; see pip's message above")
    stamp.write_text(digest, encoding="ascii")


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file runs before anything has checked the version
        sys.exit("error: codifica needs Python 3.11 or newer")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    command, *arguments = sys.argv[1:]
    set_up(EXTRAS.get(command))
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    try:
        if os.name != "nt":
            os.execv(PROGRAMS / command, [str(PROGRAMS / command), *arguments])
        return subprocess.call([PROGRAMS / command, *arguments])
    except FileNotFoundError:
        sys.exit(f"error: .venv has no command {command!r}")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
