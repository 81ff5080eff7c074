"""Writes the frozen question splits that every study uses, and checks them against splits.json.

python studies/split.py DATA_DIR --out runs/splits
"""

import argparse
import hashlib
import json
import sys
from dataclasses import replace
from pathlib import Path

from mullover.core.errors import InputError
from mullover.core.question import Question
from mullover.files.questions import load_questions
from mullover.study.splits import shuffled, split_questions, twin_groups

SEED = 0
FROZEN = Path(__file__).with_name("splits.json")
STAGES = ("train", "calibration", "development", "test")  # from the most used to the most held out
SOURCES = {  # file: (data set, id prefix, shares)
    "mawps.jsonl": ("mawps", "mawps", {"train": 45, "calibration": 15, "development": 20, "test": 20}),
    "svamp.json": ("svamp", "svamp", {"development": 50, "test": 50}),
    "gsm8k_train.jsonl": ("gsm8k", "gsm8k-train", {"train": 80, "calibration": 10, "development": 10}),
    "gsm8k_test.jsonl": ("gsm8k", "gsm8k-test", {"test": 100}),
}
MAWPS_PER_GSM8K = 5
HEADS = {"mawps-100.jsonl": 103, "mawps-300.jsonl": 310}  # lines of the MAWPS development split, repeats and all

Splits = dict[tuple[str, str], list[Question]]  # by data set and stage


def deal(data: Path) -> Splits:
    splits = {}
    for file, (name, prefix, shares) in SOURCES.items():
        questions = [replace(question, id=f"{prefix}-{question.id}") for question in load_questions(data / file)]
        splits |= {(name, stage): part for stage, part in split_questions(questions, shares, SEED).items()}
    return splits


def without_leaks(splits: Splits) -> Splits:
    """Each file was dealt alone, so twins can still span two files. They stay only in their most held-out stage."""
    placed = [(stage, question) for (_, stage), part in splits.items() for question in part]
    groups = twin_groups([question.text for _, question in placed])
    members = sorted(zip(groups, placed, strict=True), key=lambda member: STAGES.index(member[1][0]))
    home = {group: stage for group, (stage, _) in members}
    kept = {question for group, (stage, question) in members if stage == home[group]}
    return {key: [question for question in part if question in kept] for key, part in splits.items()}


def training_mix(splits: Splits) -> list[Question]:
    """Evenly mixed, so that any `--limit` takes the same blend."""
    gsm8k = iter(splits["gsm8k", "train"])
    mix = []
    for number, question in enumerate(shuffled(splits["mawps", "train"], SEED), 1):
        mix += [question] if number % MAWPS_PER_GSM8K else [question, next(gsm8k)]
    return mix


def encode(questions: list[Question]) -> bytes:
    return "".join(json.dumps({"id": q.id, "question": q.text, "gold": q.gold}) + "\n" for q in questions).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the frozen question splits.")
    parser.add_argument("data", type=Path, help=f"a folder that holds {', '.join(SOURCES)}, or its parent")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--freeze", action="store_true", help="record these splits in splits.json")
    args = parser.parse_args()
    try:
        splits = without_leaks(deal(args.data / "questions" if (args.data / "questions").is_dir() else args.data))
    except InputError as error:
        parser.exit(2, f"{error}\n")

    files = {f"{name}-{stage}.jsonl": encode(part) for (name, stage), part in splits.items()}
    files["train.jsonl"] = encode(training_mix(splits))
    manifest = {
        name: {"questions": content.count(b"\n"), "sha256": hashlib.sha256(content).hexdigest()}
        for name, content in files.items()
    }
    if args.freeze:
        FROZEN.write_text(json.dumps(manifest, indent=2) + "\n")
    frozen = json.loads(FROZEN.read_text())
    if changed := sorted(name for name in manifest | frozen if manifest.get(name) != frozen.get(name)):
        sys.exit(f"nothing written: the data or the code changed, and these differ from {FROZEN}: {', '.join(changed)}")

    args.out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (args.out / name).write_bytes(content)
        print(f"{name:26}{manifest[name]['questions']:6}")
    for name, lines in HEADS.items():
        (args.out / name).write_bytes(encode(splits["mawps", "development"][:lines]))


if __name__ == "__main__":
    main()
