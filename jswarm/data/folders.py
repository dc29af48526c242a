"""Finds the examples in a folder, and their classes and splits, in the usual layouts."""

import collections
import logging
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.data.name_patterns import compile_pattern
from jswarm.data.splitting import SPLITS, Arrangement, OwnData

MAX_FILES = 1_000_000

_SPLIT_NAME = re.compile(rf"(?:.*[\W_])?({'|'.join(SPLITS)})(?:set|data|images|\d+|[\W_].*)?")
# What a lone folder of examples without labels is called.
_NO_CLASS = {"images", "imgs", "img", "data", "audio", "unknown", "unlabeled", "unlabelled"}
_log = logging.getLogger(__name__)

type Parts = tuple[str, ...]
"""A file's path below the data's folder."""


class Example(NamedTuple):
    parts: Parts
    split: str
    label: str | None
    key: str  # its path from its class, with no extension


@component
class Folder(OwnData):
    """A base for readers of a folder of files."""

    path: str = field("", "The folder")
    pattern: str | None = field(
        None, "Finds the class, or speaker or scene, in a name: {class}_{group}_*", by_name=True
    )

    def validate(self) -> None:
        super().validate()
        if self.pattern is not None:
            compile_pattern(self.pattern)

    def list_examples(self, suffixes: Collection[str]) -> tuple[list[str], Arrangement]:
        """The examples' paths, and how those are to be arranged."""
        root = Path(self.path).expanduser()
        files, skipped = _files(root, suffixes)
        pattern = compile_pattern(self.pattern) if self.pattern else None
        by_name = bool(pattern and "label" in pattern.groupindex)
        examples = _examples(root, files, by_name)
        examples = sorted(x for x in examples if x.label is not None or by_name)
        if not examples:
            raise InputError(
                f"{root} needs a subfolder for each of two or more classes, with "
                f"{', '.join(sorted(suffixes))} files; or a data.pattern such as {{class}}_*."
            )
        skipped["outside any class"] = len(files) - len(examples)
        if skipped := +skipped:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in skipped.most_common(6))
            _log.info(f"Skipped {skipped.total():,} files in {root}: {kinds}.")

        paths = ["/".join((str(root), *x.parts)) for x in examples]
        named = {"label": [x.label or "" for x in examples]}
        named |= _matched(pattern, root, examples) if pattern else {}
        splits = np.array([x.split for x in examples])
        groups = np.strings.lower(named["group"]) if "group" in named else None
        labels = _spelt_as_in_training(named["label"], splits)
        return paths, self.arrange(labels, splits, [x.key for x in examples], groups)


def _files(root: Path, suffixes: Collection[str]) -> tuple[list[Parts], collections.Counter[str]]:
    """The files with those suffixes, and how many have each other one."""
    files, skipped = [], collections.Counter[str]()
    try:
        for count, parts in enumerate(_walk(str(root), (), set())):
            if count == MAX_FILES:
                raise InputError(f"{root} holds more than the limit of {MAX_FILES:,} files.")
            suffix = os.path.splitext(parts[-1])[1].lower()  # noqa: PTH122
            if suffix in suffixes:
                files.append(parts)
            else:
                skipped[suffix or "no extension"] += 1
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or root}: {error.strerror}.") from error
    return files, skipped


def _examples(root: Path, files: list[Parts], by_name: bool) -> list[Example]:
    """In `SPLIT/CLASS/`, `CLASS/SPLIT/` or `CLASS/`. Folders that only wrap those are entered."""
    depth = 0
    while len(_folders(files, depth)) == 1:
        depth += 1
    outer = _folders(files, depth)
    inner = {name: SPLITS.get(name.lower()) for name in _folders(files, depth + 1)}
    if all(inner.values()) and {"train"} < {*inner.values()} and not all(map(_split_of, outer)):
        return [_example(x, inner.get(x[: depth + 2][-1]) or "train", depth) for x in files]
    if not (splits := _split_folders(root, files, depth, by_name)):
        return [_example(parts, "train", depth) for parts in files]

    examples: list[Example] = []
    for name in sorted(splits, key=lambda name: splits[name] != "train"):
        own, start = [x for x in files if len(x) > depth + 1 and x[depth] == name], depth + 1
        known = {x.label.lower() for x in examples if x.label and x.split == "train"}
        while len(lone := _folders(own, start)) == 1 and (folder := min(lone).lower()) not in known:
            if not (_folders(own, start + 1) or folder in _NO_CLASS or _split_of(folder)):
                break
            start += 1
        found = [_example(x, splits[name], start) for x in own]
        if not by_name and not _folders(own, start):
            found = _annotated(root.joinpath(*own[0][: depth + 1]), found)
        examples += found
    return examples


def _example(parts: Parts, split: str, depth: int) -> Example:
    """Its class is the folder at that depth, if it lies in one."""
    label = parts[depth] if len(parts) > depth + 1 else None
    return Example(parts, split, label, "/".join(parts[depth:]).rpartition(".")[0])


def _folders(files: list[Parts], depth: int) -> set[str]:
    return {parts[depth] for parts in files if len(parts) > depth + 1}


def _split_of(folder: str) -> str | None:
    """Such as `train`, `training_set`, `seg_test` or `val2017`."""
    found = _SPLIT_NAME.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", folder).lower())
    return found and SPLITS[found[1]]


def _split_folders(root: Path, files: list[Parts], depth: int, by_name: bool) -> dict[str, str]:
    """The split that each folder at that depth holds; or none, if those are classes."""
    names = sorted(_folders(files, depth))
    splits = {name: split for name in names if (split := _split_of(name))}
    nested = {parts[depth] for parts in files if len(parts) > depth + 2}
    training = [name for name, split in splits.items() if split == "train"]
    # A class may be called train or test_tube, but it then holds its files directly.
    if not training or not (nested.intersection(training) or (by_name and len(splits) > 1)):
        if training and len(splits) == len(names):
            raise InputError(
                f"{root} has splits with no subfolder for each class. If the files' names hold "
                "their classes, give a data.pattern such as {class}_*."
            )
        return {}
    if len({*splits.values()}) < len(splits) or (len(splits) == 1 and len(nested) > 1):
        raise InputError(
            f"{root} holds {', '.join(names[:8])}, and it is unclear which are splits. Name those "
            "train, test and val, or set data.path to the folder of the classes."
        )
    return splits


def _annotated(folder: Path, examples: list[Example]) -> list[Example]:
    """Labelled by a file of names and classes, as Tiny ImageNet's `val/` is, if there is one."""
    notes = [*folder.glob("*annotations.txt", case_sensitive=False)]
    if len(notes) != 1:
        return examples
    lines = notes[0].read_text("utf-8-sig", "replace").splitlines()
    rows = [re.findall(r"""[^\s,;|"']+""", line) for line in lines]
    labels = {row[0].lower(): row[1] for row in rows if len(row) > 1}
    if missing := [x.parts[-1] for x in examples if x.parts[-1].lower() not in labels]:
        raise InputError(f"{notes[0]} has no line with {missing[0]} and then its class.")
    return [x._replace(label=labels[x.parts[-1].lower()]) for x in examples]


def _matched(pattern: re.Pattern[str], root: Path, examples: list[Example]) -> dict[str, list[str]]:
    """For each of the pattern's fields, its value in each example."""
    found = []
    for example in examples:
        if not (match := pattern.search("/".join(example.parts))):
            raise InputError(f"{root.joinpath(*example.parts)} does not match data.pattern.")
        found.append(match)
    return {role: [match[role] for match in found] for role in pattern.groupindex}


def _spelt_as_in_training(labels: list[str], splits: np.ndarray) -> np.ndarray:
    """`train/Cat` and `test/cat` are one class; but `A` and `a` side by side are two."""
    spellings = sorted({x for x, split in zip(labels, splits, strict=True) if split == "train"})
    known = {name.lower(): name for name in spellings} | {name: name for name in spellings}
    return np.array([known.get(label) or known.get(label.lower(), label) for label in labels])


def _walk(folder: str, parts: Parts, above: set[str]) -> Iterator[Parts]:
    """Each visible file's path, in parts. Links are followed, but not round in a circle."""
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(".")]
    for entry in visible:
        if not entry.is_dir():
            yield *parts, entry.name
        elif entry.name not in ("__MACOSX", "@eaDir", "_background_noise_"):
            yield from _walk(entry.path, (*parts, entry.name), above | {real})
