"""The comparison: a stored step for each method and experiment, and the tables that join them."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from me2vec_pipeline.config import ModelSettings, flatten, merge, nest, resolve_model
from me2vec_pipeline.errors import NotApplicable, NotEnoughData, UserError
from me2vec_pipeline.evaluation.baselines.registry import (
    EXPERIMENTS,
    LINKS,
    METHODS,
    NODES,
    READMISSION,
    REFERENCE,
    Entry,
)
from me2vec_pipeline.evaluation.verdicts import CLEARLY_WORSE, Finding, beats_chance, summarize
from me2vec_pipeline.pipeline.snapshot import MODEL_CODE, Snapshot
from me2vec_pipeline.storage.results import Result, publish
from me2vec_pipeline.storage.store import Output, code_version

log = logging.getLogger(__name__)
_HEADLINES = ("share_80/auroc", "link_prediction/auroc", "readmission/auroc", "people/auroc")


@dataclass(frozen=True)
class Contender:
    entry: Entry
    settings: ModelSettings
    swept: bool = False


@dataclass(frozen=True)
class Comparison:
    snapshot: Snapshot

    @cached_property
    def contenders(self) -> dict[str, Contender]:
        s, chosen = self.snapshot.settings, self.snapshot.model_settings
        if unknown := set(s.compare.methods) - set(METHODS):
            raise UserError(
                f"compare.methods: there is no method '{min(unknown)}'. Choose from {', '.join(METHODS)}."
            )
        shared = chosen.model_dump(
            include={
                "dimensions": True,
                "seed": True,
                "min_people": True,
                "services": {"window_minutes"},
            }
        )
        # The user's own model settings stand in for their preset's.
        presets = {
            name: chosen if name == s.preset else resolve_model(name, shared)
            for name in ("default", "paper")
        }
        settings = {REFERENCE: presets["default"], "me2vec_paper": presets["paper"]}
        contenders = {
            name: Contender(entry, settings.get(name, resolve_model("default", shared)))
            for name, entry in METHODS.items()
            if name == REFERENCE or name in (s.compare.methods or METHODS)
        }
        for key, values in flatten(nest(s.compare.sweep)).items():
            for value in values if isinstance(values, list) else str(values).split(","):
                # p and q steer walks, which the default solver does not take.
                walks = {"services.solver": "walks"} if key in ("services.p", "services.q") else {}
                varied = resolve_model(
                    "default", merge(presets["default"].model_dump(), nest(walks | {key: value}))
                )
                entry = replace(
                    METHODS[REFERENCE],
                    title=f"ME2Vec, {key}={value}",
                    experiments=(NODES, LINKS, READMISSION),
                )
                contenders[f"me2vec_{key}_{value}"] = Contender(entry, varied, swept=True)
        return contenders

    def run(self, name: str) -> dict[str, Output]:
        """A method's experiments. Each is stored alone, so a finished one is never repeated."""
        return {
            experiment: self._experiment(name, experiment)
            for experiment in self.contenders[name].entry.experiments
        }

    def _experiment(self, name: str, experiment: str) -> Output:
        snapshot, contender = self.snapshot, self.contenders[name]
        entry = contender.entry

        def build(folder: Path) -> dict[str, Any]:
            from me2vec_pipeline.evaluation import experiments
            from me2vec_pipeline.storage.saved_model import write_arrays

            log.info("  %s", entry.title)
            trial = experiments.Trial(
                entry,
                contender.settings,
                snapshot.journeys,
                snapshot.sample_table,
                snapshot.settings,
            )
            try:
                scores = getattr(experiments, experiment)(trial)
            except (NotApplicable, NotEnoughData) as reason:
                status = (
                    "not applicable" if isinstance(reason, NotApplicable) else "too little data"
                )
                return {"status": status, "reason": str(reason)}
            write_arrays(folder / "draws.safetensors", scores.draws)
            return {"status": "done", "curves": scores.curves}

        inputs = [
            [
                snapshot.data_content,
                snapshot.samples.summary["content"],
                snapshot.chosen("evaluation", "seed"),
            ],
            [
                entry.implementation,
                entry.options,
                entry.classifier,
                contender.settings.model_dump(),
            ],
            [
                snapshot.settings.compare.effort,
                code_version(*MODEL_CODE, "evaluation"),
            ],
        ]
        return snapshot.step(f"compare_{experiment}", inputs, build)

    @cached_property
    def table(self) -> dict[str, dict[str, Any]]:
        return self.table_of(*EXPERIMENTS)

    def table_of(self, *experiments: str) -> dict[str, dict[str, Any]]:
        """Each method's metrics with intervals, and its paired differences from ME2Vec."""
        from safetensors.numpy import load_file

        from me2vec_pipeline.evaluation.metrics import intervals

        outputs = {
            name: {
                e: self._experiment(name, e)
                for e in contender.entry.experiments
                if e in experiments
            }
            for name, contender in self.contenders.items()
        }
        draws = {
            name: {
                metric: values
                for output in steps.values()
                if output.summary["status"] == "done"
                for metric, values in sorted(load_file(output.folder / "draws.safetensors").items())
            }
            for name, steps in outputs.items()
        }
        reference = draws[REFERENCE]
        return {
            name: {
                "title": contender.entry.title,
                "swept": contender.swept,
                "settings": flatten(contender.settings.model_dump()),
                "seconds": sum(output.summary["seconds"] for output in outputs[name].values()),
                "experiments": {
                    experiment: output.summary for experiment, output in outputs[name].items()
                },
                "metrics": intervals(
                    draws[name]
                    | {
                        f"{m}_difference": v - reference[m]
                        for m, v in draws[name].items()
                        if m in reference
                    }
                ),
            }
            for name, contender in self.contenders.items()
        }

    def check(self, experiment: str) -> dict[str, Any]:
        """Warn where ME2Vec is no better than chance, or a rival is clearly better."""
        table = self.table_of(experiment)
        ours = table[REFERENCE]
        outcome, findings = ours["experiments"][experiment], []
        for metric in ours["metrics"]:
            if not metric.startswith(f"{experiment}/") or not metric.endswith(
                _HEADLINES if experiment != "sequence" else "/auroc"
            ):
                continue
            rivals = {
                m["title"]: m["metrics"]
                for n, m in table.items()
                if n != REFERENCE and not m["swept"] and metric in m["metrics"]
            }
            ahead = [
                title
                for title, found in rivals.items()
                if found[f"{metric}_difference_low"] > CLEARLY_WORSE
            ]
            found = {f"auroc{end}": ours["metrics"][metric + end] for end in ("", "_low", "_high")}
            problem = (
                "no better than chance"
                if not beats_chance(found, "auroc", 0.5)
                else f"clearly behind {', '.join(ahead)}"
                if ahead
                else ""
            )
            if rivals:
                found["baseline_auroc"] = max(rival[metric] for rival in rivals.values())
            task = metric.split("/")[1] if metric.count("/") > 1 else experiment
            findings.append(
                Finding(
                    task,
                    "warning" if problem else "passed",
                    problem or "no rival is clearly better",
                    "auroc",
                    found,
                )
            )
        status: Any = "too little data" if outcome["status"] == "done" else outcome["status"]
        return summarize(
            experiment,
            findings
            or [Finding(experiment, status, outcome.get("reason", "no split is large enough"))],
        )

    @cached_property
    def figures(self) -> Output:
        def build(folder: Path) -> dict[str, Any]:
            from me2vec_pipeline.reporting.paper_figures import draw

            settings = {
                c.entry.title: c.settings
                for n, c in self.contenders.items()
                if n in (REFERENCE, "me2vec_paper")
            }
            return draw(folder, self.snapshot.journeys, settings, self.table)

        return self.snapshot.step(
            "figures", [self._keys, self._titles, code_version("reporting")], build
        )

    @property
    def _keys(self) -> dict[str, str]:
        return {
            f"{name}/{experiment}": output.key
            for name in self.contenders
            for experiment, output in self.run(name).items()
        }

    @property
    def _titles(self) -> list[str]:
        return [contender.entry.title for contender in self.contenders.values()]

    def publish(self) -> Result:
        s = self.snapshot
        steps = {
            "records": s.records,
            "cohort": s.cohort,
            "samples": s.samples,
            "figures": self.figures,
        }
        return publish(
            s.home,
            "comparisons",
            s.identity
            | {
                "steps": {name: output.key for name, output in steps.items()} | self._keys,
                "methods": self.table,
                "findings": {experiment: self.check(experiment) for experiment in EXPERIMENTS},
            },
        )
