"""Loads `module:Class` and `file.py:Class`, and hashes the code behind them."""

import ast
import contextlib
import hashlib
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from evaltrack.core.errors import InputError
from evaltrack.core.files import sha256
from evaltrack.core.wording import some_of

# Python imports a module once, so later edits, or another plug-in's module of the same name, would not take effect.
_imported: dict[str, str] = {}
_digests: dict[Path | None, dict[Path, str]] = {}  # of the files behind each plug-in, when it was last hashed
_loaded: dict[int, tuple[Callable[..., Any], str, Path, Path | None]] = {}  # by id: factory, target, folder, file
_OWN_FRAMES = (f"{Path(__file__).parent}{os.sep}", importlib.__file__, contextlib.__file__, "<")


def load(target: str) -> tuple[Callable[..., Any], Path | None]:
    """The class or function, and its module's file, which one defined in a notebook lacks."""
    location, _, attribute = target.rpartition(":")
    folder = Path.cwd()  # which the import may change
    with blamed_on(f"Importing {location}"):
        if location.endswith(".py"):
            module = _run_file(Path(location).expanduser().absolute())
        else:
            _search_first(Path.cwd())
            module = importlib.import_module(location)
    if not callable(factory := getattr(module, attribute, None)):
        classes = [name for name, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f"{location} has no class or function {attribute!r}. Its classes: {some_of(classes, 10)}.")
    path = Path(getattr(module, "__file__", None) or "")
    file = path.absolute() if path.is_file() else None
    if location != "__main__":
        _loaded[id(factory)] = factory, target, folder, file
    return factory, file


def way_to_load(thing: Any) -> tuple[Callable[..., Any], tuple[Any, ...]] | None:
    """For pickling what `load` gave: another process loads it afresh, so that its module's own set-up runs there."""
    if id(thing) not in _loaded:
        return None
    _, target, folder, file = _loaded[id(thing)]
    return _load_again, (target, folder, _digests.get(file, {}))


def _load_again(target: str, folder: Path, digests: dict[Path, str]) -> Callable[..., Any]:
    for path, digest in digests.items():
        if path.is_file() and sha256(path) != digest:
            raise InputError(f"{path} has changed since the run began, so a new worker would run other code.")
    with contextlib.suppress(OSError):  # a cluster's node may lack it
        os.chdir(folder)
    return load(target)[0]


@contextlib.contextmanager
def blamed_on(activity: str) -> Iterator[None]:
    """A fault in a plug-in's code is the user's to mend: say where it is, without our own frames."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        outside = [frame for frame in frames if not frame.filename.startswith(_OWN_FRAMES)]
        where = f" at {outside[-1].filename}, line {outside[-1].lineno}" if outside else ""
        raise InputError(
            f"{activity} failed{where}: {type(error).__name__}: {error}. EVALTRACK_DEBUG=1 shows the traceback."
        ) from error


def code_hash(entry: Path, *, rerun: bool) -> str:
    """Covers a file and whatever it imports from its own package or folder. `rerun`: the file itself is run afresh."""
    root, _ = _package_of(entry)
    files = {entry: ".".join(entry.relative_to(root).with_suffix("").parts)}
    installed = root.name in ("site-packages", "dist-packages")  # its neighbours there are other people's libraries
    pending = [entry]
    while pending:
        for name in _imports(pending.pop()):
            top = name.partition(".")[0]
            if top == "evaltrack" or (installed and top != files[entry].partition(".")[0]):
                continue
            for base in dict.fromkeys([entry.parent, root]):
                stem = base.joinpath(*name.split("."))
                for path in (stem.with_suffix(".py"), stem / "__init__.py"):
                    if path not in files and path.is_file():
                        files[path] = name
                        pending.append(path)
    _digests[entry] = digests = {path: sha256(path) for path in files}
    for path, name in files.items():
        if not (rerun and path == entry) and _imported.setdefault(name, digests[path]) != digests[path]:
            raise InputError(
                f"{path} differs from the module {name!r} that is already in use. "
                "Restart Python, or run these trackers in separate commands."
            )
    return hashlib.sha256(" ".join(sorted(digests.values())).encode()).hexdigest()


def _imports(path: Path) -> Iterator[str]:
    """Every name that might be a module which this file imports, inside functions too, with its parent packages."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # a compiled extension, or a module that is never really imported
        return
    package = _package_of(path)[1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = []
            if isinstance(node, ast.ImportFrom):
                prefix = package[: len(package) + 1 - node.level] if node.level else []
                prefix += node.module.split(".") if node.module else []
            for alias in node.names:
                parts = [*prefix, *alias.name.split(".")]
                yield from (".".join(parts[:count]) for count in range(1, len(parts) + 1))


def _package_of(path: Path) -> tuple[Path, list[str]]:
    """The folder from which a file can be imported, and the packages that lead from there to it."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
    return root, list(path.parent.relative_to(root).parts)


def _run_file(path: Path) -> ModuleType:
    """From the source, since cached bytecode can miss an edit made within the same second."""
    if not path.is_file():
        raise InputError(f"The tracker file {path} does not exist. Give it as path/to/file.py:Class.")
    root, package = _package_of(path)
    _search_first(path.parent)
    _search_first(root)
    module = ModuleType(".".join([*package, f"{path.stem}_{sha256(path)[:8]}"]))
    module.__file__, module.__package__ = str(path), ".".join(package)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
