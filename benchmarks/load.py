"""32 clients against a `codifica serve` that this script starts on loopback, for 30 seconds."""

import json
import statistics
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import codifica

CLIENTS, SECONDS = 32, 30
EXAMPLES = Path(__file__).parent.parent / "examples" / "cantemist"


def spans(record: dict) -> list[tuple]:
    return [(mention["start"], mention["end"], mention["code"]) for mention in record["mentions"]]


def main() -> None:
    texts = [path.read_text(encoding="utf-8") * times for path in sorted(EXAMPLES.glob("*.txt")) for times in (1, 2, 3)]
    expected = [spans(document.to_dict()) for document in codifica.load().annotate(texts)]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def client(number: int) -> list[tuple[str, float]]:
        outcomes = []
        while (began := time.perf_counter()) < deadline:
            name, turn = f"{number}-{len(outcomes)}", (number + len(outcomes)) % len(texts)
            body = json.dumps({"id": name, "text": texts[turn]}).encode()
            try:
                request = urllib.request.Request(f"{address}/annotate", body, headers)
                with opener.open(request, timeout=30) as response:
                    record = json.load(response)
                outcome = "right" if (record["id"], spans(record)) == (name, expected[turn]) else "wrong"
            except OSError:
                outcome = "lost"
            outcomes.append((outcome, time.perf_counter() - began))
        return outcomes

    command = [sys.executable, "-m", "codifica", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, ThreadPoolExecutor(CLIENTS) as pool:
        try:
            link = next(line for line in server.stderr if line.startswith("serving")).split()[-1]
            address, _, token = link.partition("/?token=")
            headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
            deadline = time.perf_counter() + SECONDS
            outcomes, seconds = zip(
                *(item for answers in pool.map(client, range(CLIENTS)) for item in answers), strict=True
            )
        finally:
            server.terminate()
    print({outcome: outcomes.count(outcome) for outcome in ("right", "wrong", "lost")})
    cuts = statistics.quantiles(seconds, n=100)
    print({f"p{percent}": f"{1000 * cuts[percent - 1]:.0f} ms" for percent in (50, 95, 99)})
    sys.exit(set(outcomes) != {"right"})


if __name__ == "__main__":
    main()
