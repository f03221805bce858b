"""Writing the Flower app."""

import json
import re
import tempfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

from optikit.config.toml import keys
from optikit.core.errors import InputError, StorageError
from optikit.deploy.flower.app.plan import Plan
from optikit.deploy.flower.excerpts import self_contained
from optikit.deploy.flower.models import ModelFiles
from optikit.deploy.flower.planning import plan_of, run_config
from optikit.deploy.flower.readme import readme
from optikit.deploy.winner import Winner

PACKAGE = "federation"

_FLOWER = "flwr>=1.42,<1.43"  # strategies.py sets the strategies' fields, which another release may rename
_BUNDLE_BYTES = 10 * 2**20


def export_app(winner: Winner, out: Path, dealt: Mapping[str, bytes]) -> None:
    plan, model = plan_of(winner), ModelFiles(winner, PACKAGE)
    name = re.sub(r"[^a-z0-9]+", "-", f"optikit-{winner.study}".lower())[:32].strip("-")
    texts = {f"{PACKAGE}/{file}": source for file, source in _code(plan).items()}
    if shared := texts.keys() & model.files.keys():
        raise InputError(f"the app has a file {min(shared)} of its own; rename yours")
    texts |= model.files | {
        f"{PACKAGE}/plan.json": _json(asdict(plan)),
        "pyproject.toml": _pyproject(name, winner, model.requirements),
        "README.md": readme(name, plan, bool(dealt)),
    }
    contents = {file: text.encode() for file, text in texts.items()}
    if (size := len(zlib.compress(b"".join(contents.values())))) > _BUNDLE_BYTES:
        raise InputError(
            f"a model of {winner.blueprint['parameters']:,} parameters cannot be exported: with its initial "
            f"weights the app has {size / 2**20:.0f} MB, and a Flower bundle holds 10"
        )
    _write(out, contents | dict(dealt))


def check_free(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError("is already there, and nothing is overwritten; choose another --out", file=out)


def _code(plan: Plan) -> dict[str, str]:
    """Without the files that this plan never imports."""
    needed = {
        "compression.py": plan.local["upload_compression"] != "none",
        "scaffold.py": plan.local["scaffold"],
        "features.py": plan.data["features"],
    }
    templates = sorted(files("optikit.deploy.flower.app").iterdir(), key=lambda each: each.name)
    kept = [each for each in templates if needed.get(each.name, each.name.endswith(".py"))]
    return self_contained({each.name: each.read_text(encoding="utf-8") for each in kept})


def _write(out: Path, contents: Mapping[str, bytes]) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".draft-") as scratch:
            for file, content in contents.items():
                (path := Path(scratch, "app", file)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            out.mkdir(exist_ok=True)
            for part in Path(scratch, "app").iterdir():
                part.rename(out / part.name)
    except OSError as error:
        raise StorageError(f"{out}: cannot write it: {error.strerror}; choose another --out") from None


def _json(content: Mapping[str, object]) -> str:
    """Indented, with each list on one line."""

    def written(value: object, indent: str) -> str:
        if not isinstance(value, dict) or not value:
            return json.dumps(value, ensure_ascii=False)
        lines = [f"{indent}  {written(key, '')}: {written(x, indent + '  ')}" for key, x in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

    return written(content, "") + "\n"


def _pyproject(name: str, winner: Winner, requirements: set[str]) -> str:
    usual = {"flwr": _FLOWER, "numpy": "numpy>=2", "pandas": "pandas>=2.2", "torch": "torch>=2.6"}
    usual |= {"scipy": "scipy>=1.15"} if "features" in winner.predictor.preprocessing else {}
    project = {
        "name": name,
        "version": "1.0.0",
        "description": "The configuration that an optikit study recommends",
        "requires-python": ">=3.11",
        "dependencies": [*usual.values(), *sorted(requirements - usual.keys())],
    }
    components = {"serverapp": f"{PACKAGE}.server_app:app", "clientapp": f"{PACKAGE}.client_app:app"}
    config = (f"{keys({key: x}).rstrip()}  # {meaning}\n" for key, (x, meaning) in run_config(winner).items())
    tables = {
        "build-system": keys({"requires": ["hatchling"], "build-backend": "hatchling.build"}),
        "project": keys(project),
        "tool.hatch.build.targets.wheel": keys({"packages": ["."]}),
        "tool.flwr.app": keys({"publisher": "optikit"}),
        "tool.flwr.app.components": keys(components),
        "tool.flwr.app.config": "".join(config),
    }
    return "\n".join(f"[{title}]\n{table}" for title, table in tables.items())
