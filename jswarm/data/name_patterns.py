"""Finds an example's class and group in its file's name."""

import re

from jswarm.core.errors import InputError

_FIELDS = {"class": "label", "label": "label"} | dict.fromkeys(
    ["group", "speaker", "scene"], "group"
)
# Each wildcard multiplies the ways in which a name can fail to match.
_MAX_WILDCARDS = 6


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A regular expression for the end of a path, with the groups `label` and `group`.

    >>> compile_pattern("{class}_{speaker}_*").search("all/7_ada_32.wav").groupdict()
    {'label': '7', 'group': 'ada'}
    """
    pieces, found, wildcards = [], set[str](), 0
    for name, width, other in re.findall(r"\{(\w+)(?::([1-9]\d?))?\}|(.)", pattern):
        wildcards += other == "*" or bool(name and not width)
        if not name:
            pieces.append({"*": "[^/]*", "?": "[^/]"}.get(other, re.escape(other)))
        elif (role := _FIELDS.get(name.lower())) and role not in found:
            found.add(role)
            pieces.append(f"(?P<{role}>[^/]{f'{{{width}}}' if width else '+?'})")
        else:
            raise InputError(f"pattern takes {{class}} and {{group}} once each; got {{{name}}}.")
    if not found or wildcards > _MAX_WILDCARDS:
        raise InputError(
            f"pattern needs {{class}} or {{group}}, and at most {_MAX_WILDCARDS} wildcards, as in "
            f"{{class}}_{{group}}_*; got {pattern!r}."
        )
    return re.compile(rf"(?:^|/){''.join(pieces)}(?:\.\w+)?$", re.IGNORECASE)
