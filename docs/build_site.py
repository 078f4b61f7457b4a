"""Build the site in build/site, and fail on any warning.

Zensical is given the manual, the reference, and a page for each file of the repository that the manual links to.
"""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import FunctionType, ModuleType

import budgetdoe

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
PAGES = ROOT / "build/pages"
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[)#])")  # the path in a relative Markdown link
LANGUAGES = {".py": "python", ".toml": "toml"}
# Of classes whose other members serve only the package itself, those that users call.
MEMBERS = {
    "Design": ["runs", "covariance", "posterior", "posteriors", "summary"],
    "DOptimal": [],
    "Fit": [
        *("predict", "optimal", "best", "contrast", "compute_for", "draws"),
        *("parameters", "intervals", "runs", "set_aside", "law", "summary", "describe"),
    ],
    "Law": ["fix"],
    "MinDistance": [],
    "Outcomes": ["predict", "draws", "loss", "notes", "summary", "describe"],
    "Plan": ["sheet", "cost", "error", "detectable_gap", "comparison", "notes", "summary"],
    "Posterior": ["mean", "covariance", "predict", "update", "sample", "covariance_root", "expected_error"],
    "Prior": [],
    "Problem": ["table", "parameters", "gradient"],
    "Region": ["listed"],
    "Reading": ["carried_by", "record"],
    "Regressors": [],
    "Sets": [],
    "Sweep": ["problem", "score"],
    "Transformer": [],
}
# What the package calls on a criterion, a response or a fit. The pages on extending it explain those that users write.
HOOKS = {"aim", "bind", "bind_effects", "compile", "log_losses", "read_as", "regressors", "resolve", "single"}
HOOKS |= {"sized", "targets", "wrap_predictor"}


def pages() -> Iterator[tuple[str, str]]:
    """The address and the text of every page."""
    for title, package in packages(budgetdoe, "bd"):
        yield f"reference/{title}.md", reference(title, package)
    waiting = [*DOCS.glob("*.md"), ROOT / "CHANGELOG.md"]
    seen = set()
    while waiting:
        if (source := waiting.pop()) not in seen:
            seen.add(source)
            text, linked = page(source)
            waiting += linked
            yield address(source), text


def packages(package: ModuleType, title: str) -> Iterator[tuple[str, ModuleType]]:
    """This package and the public ones within it, each with the name that a user types."""
    yield title, package
    for name in package.__all__:
        if hasattr(member := getattr(package, name), "__path__"):
            yield from packages(member, f"{title}.{name}")


def public(package: ModuleType) -> Iterator[tuple[str, object]]:
    """A package's own classes and functions, and the functions of the plain modules that it exports."""
    for name in sorted(package.__all__, key=str.lower):
        member = getattr(package, name)
        if inspect.isclass(member) or inspect.isfunction(member):
            yield name, member
        elif inspect.ismodule(member) and not hasattr(member, "__path__"):
            for inner, function in inspect.getmembers(member, inspect.isfunction):
                if function.__module__ == member.__name__ and not inner.startswith("_"):
                    yield f"{name}.{inner}", function


def members(owner: type) -> list[str]:
    """The methods and properties of a class that the reference shows."""
    kinds = FunctionType | property | cached_property | classmethod | staticmethod
    own = [name for name, member in vars(owner).items() if isinstance(member, kinds) and not name.startswith("_")]
    return MEMBERS.get(owner.__name__, [name for name in own if name not in HOOKS])


def reference(title: str, package: ModuleType) -> str:
    entries = [f"# {title}"]
    for name, member in public(package):
        options = {"heading": f"{title}.{name}", "toc_label": name}
        if inspect.isclass(member):
            options["members"] = members(member)
            options["merge_init_into_class"] = "Args:" in (member.__doc__ or "")  # users never construct a result
        entries.append(f"::: {member.__module__}.{member.__qualname__}\n    options: {json.dumps(options)}")
    return "\n\n".join(entries)


def address(source: Path) -> str:
    """Where a file of the repository stands in the site."""
    if source.is_relative_to(DOCS):
        return source.relative_to(DOCS).as_posix()
    return f"repository/{source.relative_to(ROOT).as_posix().removesuffix('.md')}.md"


def page(source: Path) -> tuple[str, list[Path]]:
    """A file as a page whose links stay within the site, and the files outside the manual that it links to."""
    text = source.read_text("utf-8")
    if source.suffix != ".md":
        name = source.relative_to(ROOT).as_posix()
        return f"# `{name}`\n\n````{LANGUAGES.get(source.suffix, 'text')}\n{text}````\n", []
    linked = []

    def moved(link: re.Match[str]) -> str:
        target = (source.parent / link[0]).resolve()
        if target.is_dir():  # which its own README describes, or else that of its parent
            target = next(readme for folder in (target, *target.parents) if (readme := folder / "README.md").exists())
        if not target.is_file():
            return link[0]  # for Zensical to report
        if not target.is_relative_to(DOCS):
            linked.append(target)
        return Path(os.path.relpath(address(target), Path(address(source)).parent)).as_posix()

    return LINK.sub(moved, text), linked


if __name__ == "__main__":
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(DOCS / "figures", PAGES / "figures")
    shutil.copy(DOCS / "site.css", PAGES)
    for name, text in pages():
        (PAGES / name).parent.mkdir(parents=True, exist_ok=True)
        (PAGES / name).write_text(text, "utf-8")
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    build = subprocess.run(command, cwd=ROOT, stderr=subprocess.PIPE, text=True)
    sys.stderr.write(build.stderr)
    sys.exit(build.returncode or "griffe:" in build.stderr)  # --strict lets the docstring reader's warnings pass
