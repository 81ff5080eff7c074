"""The fields that vLLM and SGLang publish for their requests and replies, with their JSON types.

To refresh schemas.json: `pip download --no-deps vllm sglang`, then `python tests/remote/schemas.py *.whl`.
"""

import ast
import json
import sys
from functools import cache
from pathlib import Path
from zipfile import ZipFile

FILE = Path(__file__).with_name("schemas.json")
WANTED = {
    "vllm": "ChatCompletionRequest ChatCompletionResponseChoice ChatMessage CompletionRequest CompletionResponseChoice "
    "TokenizeChatRequest TokenizeResponse DetokenizeRequest DetokenizeResponse PoolingCompletionRequest "
    "PoolingResponseData ModelCard UsageInfo",
    "sglang": "ChatCompletionRequest ChatCompletionResponseChoice ChatMessage ScoringRequest ScoringResponse ModelCard "
    "UsageInfo",
}
PLAIN = {"int", "float", "str", "bool", "list", "dict"}


@cache
def published():
    return json.loads(FILE.read_text())


def conform(server, name, value):
    """`value`, once all its fields are known to be published ones, of their published types."""
    fields = published()[server]["classes"][name]
    for field, item in value.items():
        assert field in fields, f"{server}'s {name} has no field {field}"
        kinds, kind = fields[field].split(), type(item).__name__
        assert item is None or {kind, "other"} & {*kinds} or (kind, kinds) == ("int", ["float"]), f"{field} is {kinds}"
    return value


def kinds(annotation):
    match annotation:
        case ast.Constant(value=None):
            return set()
        case ast.Constant(value=value):
            return {type(value).__name__}
        case ast.BinOp(left=left, right=right):
            return kinds(left) | kinds(right)
        case ast.Tuple(elts=parts):
            return set().union(*map(kinds, parts))
        case ast.Subscript(value=ast.Name(id="Optional" | "Union" | "Literal"), slice=inner):
            return kinds(inner)
        case ast.Subscript(value=ast.Name(id="Annotated"), slice=ast.Tuple(elts=[first, *_])):
            return kinds(first)
        case ast.Subscript(value=outer):
            return kinds(outer)
        case ast.Name(id=name) if name.lower() in PLAIN:
            return {name.lower()}
    return {"other"}


def extract(wheel):
    server, version = wheel.name.split("-")[:2]
    with ZipFile(wheel) as archive:
        paths = [path for path in archive.namelist() if path.endswith("/protocol.py") and "/entrypoints/" in path]
        paths = [path for path in paths if not any(other in path for other in ("anthropic", "cohere", "ollama"))]
        nodes = [node for path in paths for node in ast.parse(archive.read(path)).body]
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}

    def fields(node):
        bases = [classes[base.id] for base in node.bases if getattr(base, "id", None) in classes]
        own = [line for line in node.body if isinstance(line, ast.AnnAssign) and not line.target.id.startswith("_")]
        found = {line.target.id: " ".join(sorted(kinds(line.annotation))) for line in own}
        return {name: kind for base in bases for name, kind in fields(base).items()} | found

    return server, {"version": version, "classes": {name: fields(classes[name]) for name in WANTED[server].split()}}


if __name__ == "__main__":
    FILE.write_text(json.dumps(dict(extract(Path(wheel)) for wheel in sys.argv[1:]), indent=1) + "\n")
