"""A run's samples as a pool that holds no text of any question or answer, so that it can be published.

    python studies/export_pool.py RUN_FOLDER > pool.jsonl

Each answer becomes "right", or a number that it shares with the wrong answers equivalent to it.
A repeated question is left out.
"""

import argparse
import json
from pathlib import Path

from mullover import same_answer
from mullover.strategies.selection import first_spellings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    asked = set()
    for line in (parser.parse_args().run / "answers.jsonl").read_text("utf-8").splitlines():
        record = json.loads(line)
        if record["question"].strip() in asked:
            continue
        asked.add(record["question"].strip())
        first = first_spellings((candidate["answer"] for candidate in record["candidates"]), same_answer)
        distinct = enumerate(dict.fromkeys(first.values()), 1)
        names = {answer: "right" if same_answer(record["gold"], answer) else str(number) for number, answer in distinct}
        samples = [
            {
                "answer": names.get(first.get(candidate["answer"], "")),
                "tokens": candidate["tokens"],
                "score": float(f"{candidate['score']:.4g}"),
            }
            for candidate in record["candidates"]
        ]
        print(json.dumps({"id": record["id"], "gold": "right", "samples": samples}, separators=(",", ":")))


if __name__ == "__main__":
    main()
