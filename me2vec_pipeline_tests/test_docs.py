"""The docs' examples run, their links lead somewhere, and the settings page is the model's."""

import json
import re
import shlex
import shutil
from pathlib import Path
from typing import Literal, get_args, get_origin

import pandas as pd
import pytest
from pydantic import BaseModel

from me2vec_pipeline.config import read_config, resolve
from me2vec_pipeline_tests.helpers import ROOT, SMALL, cli

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?```(\w+)\n(.*?)```", re.S)

# Shorter training and fewer folds, which no example's later lines depend on.
QUICK = (*SMALL, "--set", "patients.encoder_steps=20")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```sh" in p.read_text()], ids=lambda p: p.stem
)
def test_the_examples_run(page, public, claims, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    if page.name == "README.md":  # which speaks of the reader's own records
        shutil.copytree(claims, "extract")
        names["events"] = names["new_events"] = pd.read_csv("extract/claims.csv", dtype=str)[:9000]
    for file, language, text in BLOCK.findall(page.read_text()):
        if language in ("csv", "toml") and file:
            Path(file).parent.mkdir(exist_ok=True)
            Path(file).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            for line in text.splitlines():
                program, *words = shlex.split(line, comments=True)
                if program != "me2vec" or words == ["ui"]:  # installing and serving have own tests
                    continue
                words += QUICK if words[0] == "run" else ()
                assert cli(
                    *(public(word[5:]) if word.startswith("data/") else word for word in words)
                )


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for file, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert section in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_shipped_study_is_the_built_in_one():
    (values,) = read_config(DOCS / "examples" / "cll.toml").values()
    shipped = resolve(values | {"source": "claims", "input": "x"}).study
    assert shipped == resolve({}).study


def settings_page():
    def shown(value):
        return "" if value in (None, [], {}) else f"`{json.dumps(value)}`"

    def section(title, prefix, default, paper):
        lines = [f"\n## {title}\n", "| Setting | Default | Paper | Meaning |", "|---|---|---|---|"]
        nested = []
        for name, field in type(default).model_fields.items():
            ours, theirs = getattr(default, name), getattr(paper, name)
            if isinstance(ours, BaseModel):
                nested += section(name, f"{name}.", ours, theirs)
                continue
            meaning = " ".join(field.description.split())
            if get_origin(field.annotation) is Literal and "`" not in meaning:
                meaning += (
                    f" One of {', '.join(f'`{choice}`' for choice in get_args(field.annotation))}."
                )
            lines.append(
                f"| `{prefix}{name}` | {shown(ours)} | {shown(theirs) * (ours != theirs)} | {meaning} |"
            )
        return lines + nested

    default, paper = (
        resolve({"source": "eicu", "input": "x", "preset": preset}).model_copy(
            update={"source": "synthetic", "input": None}
        )
        for preset in ("default", "paper")
    )
    introduction = (
        "# Settings\n\nThe same names serve the TOML file, `--set`, Dagster's Launchpad and MLflow's params. "
        "The Paper column\nhas the values that `--preset paper` changes; those under `cohort` apply to eICU only."
    )
    return "\n".join([introduction, *section("General", "", default, paper)]) + "\n"


def test_the_settings_page_is_current():
    assert (DOCS / "settings.md").read_text() == settings_page()


if __name__ == "__main__":
    (DOCS / "settings.md").write_text(settings_page())
