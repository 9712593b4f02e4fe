"""A hash of the code that a function uses, so that a fix reruns what it affects and nothing else.

The source is read, not imported. Names are followed from definition to definition across modules.
A string that names a module, a SQL script or a template, or begins such a name, brings those in.
Comments, docstrings and layout do not count.
"""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import starmap
from pathlib import Path
from typing import Any

from me2vec_pipeline.storage.home import read_json, write_json
from me2vec_pipeline.storage.store import digest

_PACKAGE = Path(__file__).resolve().parents[1]
# Settings enter a key by their values. These others decide where outputs go, not what they hold.
_UNCOUNTED = re.compile(r"(config|errors|progress|storage\.(home|store))\b")
_EVERYTHING = "*"
Reference = tuple[str, str]  # a module within the package, and a name in it


@dataclass
class _Module:
    definitions: dict[str, list[ast.stmt]] = field(default_factory=dict)
    imports: dict[str, Reference] = field(default_factory=dict)


@dataclass
class Code:
    package: Path
    _modules: dict[str, _Module] = field(default_factory=dict)
    _texts: dict[str, str] = field(default_factory=dict)
    _read: dict[Reference, tuple[str, set[Reference], set[str]]] = field(default_factory=dict)

    def version(self, *functions: str) -> str:
        """`functions` are written `module:name`."""
        waiting = {(module, name) for module, name in (f.split(":") for f in functions)}
        hashes: dict[Reference, str] = {}
        files: set[str] = set()
        while waiting:
            reference = waiting.pop()
            if reference not in self._read:
                self._read[reference] = self._follow(*reference)
            hashes[reference], further, named = self._read[reference]
            waiting |= further - hashes.keys()
            files |= named
        texts = (self._text(name) for name in sorted(files))
        return digest(sorted(filter(None, hashes.values())), list(texts))

    def _text(self, name: str) -> str:
        if name not in self._texts:
            self._texts[name] = digest(_without_comments(self.data_files[name]))
        return self._texts[name]

    @cached_property
    def sources(self) -> dict[str, Path]:
        paths = {path.relative_to(self.package): path for path in self.package.rglob("*.py")}
        return {
            ".".join(name.with_suffix("").parts).removesuffix(".__init__"): path
            for name, path in paths.items()
        }

    @cached_property
    def data_files(self) -> dict[str, Path]:
        """SQL scripts by the names that `run_script` takes, and templates by their folder."""
        sql = (
            self.package / "sql" if (self.package / "sql").is_dir() else self.package.parent / "sql"
        )
        scripts = {p.relative_to(sql).with_suffix("").as_posix(): p for p in sql.rglob("*.sql")}
        return scripts | {f"templates/{p.name}": p for p in self.package.glob("*/templates/*")}

    def _follow(self, module: str, name: str) -> tuple[str, set[Reference], set[str]]:
        """A definition's hash, the definitions that it refers to, and the files that it names."""
        if _UNCOUNTED.match(module) or module not in self.sources:
            return "", set(), set()
        parsed = self._module(module)
        if name == _EVERYTHING:
            return "", {(module, other) for other in parsed.definitions}, set()
        further, files, found = {(module, "")}, set(), _Scan.of(parsed.definitions.get(name, []))
        imports = parsed.imports | self._ours(found.imports)
        if name in parsed.imports:
            further.add(self._target(*imports[name], _EVERYTHING))
        for used, attribute in found.names:
            if used in imports:
                further.add(self._target(*imports[used], attribute))
            elif used in parsed.definitions:
                further.add((module, used))
        for text in found.strings:
            if text.startswith(f"{self.package.name}."):
                begins = text.partition(".")[2]
                further |= {(m, _EVERYTHING) for m in self.sources if m.startswith(begins)}
            elif "/" in text[1:] or text == "templates":
                files |= {file for file in self.data_files if file.startswith(text.split("*")[0])}
        return digest(repr(found.tokens)) if found.tokens else "", further, files

    def _ours(self, statements: list[ast.ImportFrom]) -> dict[str, Reference]:
        return {
            alias.asname or alias.name: (module.partition(".")[2], alias.name)
            for statement in statements
            if (module := statement.module or "").partition(".")[0] == self.package.name
            for alias in statement.names
        }

    def _target(self, module: str, name: str, attribute: str) -> Reference:
        """What `from module import name` gives: a definition, or this attribute of a submodule."""
        submodule = f"{module}.{name}".strip(".")
        return (submodule, attribute) if submodule in self.sources else (module, name)

    def _module(self, name: str) -> _Module:
        if name not in self._modules:
            module = self._modules[name] = _Module()
            for statement in ast.parse(self.sources[name].read_bytes()).body:
                if isinstance(statement, ast.ImportFrom):
                    module.imports |= self._ours([statement])
                for defined in _names(statement):
                    module.definitions.setdefault(defined, []).append(statement)
        return self._modules[name]


@dataclass
class _Scan:
    """What some statements say and mention, found in one pass."""

    tokens: list[object] = field(default_factory=list)
    names: set[tuple[str, str]] = field(default_factory=set)  # each with the attribute taken of it
    strings: set[str] = field(default_factory=set)
    imports: list[ast.ImportFrom] = field(default_factory=list)

    @classmethod
    def of(cls, statements: list[ast.stmt]) -> "_Scan":
        scan = cls()
        waiting: list[Any] = [*statements]
        while waiting:
            node = waiting.pop()
            kind = type(node)
            if kind is list:
                kept = [item for item in node if not _is_docstring(item)]
                scan.tokens.append(len(kept))
                waiting += kept
            elif kind is ast.Name:
                scan.tokens.append(node.id)
                scan.names.add((node.id, _EVERYTHING))
            elif kind is ast.Attribute and type(node.value) is ast.Name:
                scan.tokens.append(name := (node.value.id, node.attr))
                scan.names.add(name)
            elif kind is ast.Constant:
                scan.tokens.append([node.value])
                if type(node.value) is str:
                    scan.strings.add(node.value)
            elif isinstance(node, ast.AST):
                scan.tokens.append(kind.__name__)
                if isinstance(node, ast.ImportFrom):
                    scan.imports.append(node)
                waiting += [getattr(node, part, None) for part in node._fields]
            else:
                scan.tokens.append(node)
        return scan


def _names(statement: ast.stmt) -> list[str]:
    """What a top-level statement defines. One that only acts counts for its whole module."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom) or _is_docstring(statement):
        return []
    stored = (
        n for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    )
    return [name.id for name in stored] or [""]


def _is_docstring(statement: object) -> bool:
    return type(statement) is ast.Expr and isinstance(statement.value, ast.Constant)


def _without_comments(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".sql":
        return [text]
    return [word for word in re.findall(r"'[^']*'|--.*|\w+|\S", text) if not word.startswith("--")]


@cache
def code_versions(*steps: tuple[str, ...]) -> dict[tuple[str, ...], str]:
    """The version of each step's functions. Reading the source takes half a second, so the answer is
    kept beside Python's own compiled files."""
    code, kept = Code(_PACKAGE), _PACKAGE / "__pycache__" / "code_versions.json"
    paths = sorted([*code.sources.values(), *code.data_files.values()])
    state = digest(steps, [(str(path), path.stat().st_ctime_ns) for path in paths])
    known = read_json(kept) or {}
    if state not in known:
        known = {state: list(starmap(cache(code.version), steps))}
        with suppress(OSError):  # the installation may be read-only
            write_json(kept, known)
    return dict(zip(steps, known[state], strict=True))
