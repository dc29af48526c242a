"""Reads a command's flags with absl, without defining any global ones."""

from typing import Any, NamedTuple

from absl import flags

from jswarm.core.errors import InputError, suggest

_OVERRIDE = "config."
# Flags that may stand without a value, and so take one only after `=`.
_SWITCHES = dict.fromkeys(["--dry_run", "--all", "--quick", "--markdown"], "true")
_SWITCHES |= {"--slurm": "default", "--distributed": "auto"}


class Arguments(NamedTuple):
    flags: dict[str, list[str]]  # every value given, in order
    overrides: dict[str, str]  # by config key
    positional: list[str]

    def text(self, name: str) -> str | None:
        """A flag's last value."""
        return self.flags[name][-1] if self.flags[name] else None

    def switch(self, name: str) -> bool:
        word = (self.text(name) or "false").lower()
        if word not in ("true", "1", "false", "0"):
            raise InputError(f"--{name} must be true or false; got {word!r}.")
        return word in ("true", "1")

    def number(self, name: str, kind: type = int) -> Any:
        text = self.text(name)
        try:
            return None if text is None else kind(text)
        except ValueError:
            noun = "a whole number" if kind is int else "a number"
            raise InputError(f"--{name} must be {noun}; got {text!r}.") from None


def parse(argv: list[str], names: list[str], overridden: bool = False) -> Arguments:
    """Reads the flags `names`; and if asked, any number of `--config.KEY=VALUE`.

    Overrides stay text, to be parsed by their fields once every component's name is known.
    """
    values = flags.FlagValues()
    try:
        argv = [
            word.replace("--dry-run", "--dry_run") for word in values.read_flags_from_files(argv)
        ]
        given = [word.lstrip("-").partition("=")[0] for word in argv if word.startswith("--")]
        keys = [name for name in given if name.startswith(_OVERRIDE) and overridden]
        for name in dict.fromkeys(names + keys):
            flags.DEFINE_multi_string(name, [], "", flag_values=values, module_name=__name__)
        positional = values(["jswarm", *_with_values(argv, keys)])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggest(f"--{error.flagname}", [f"--{name}" for name in names]) if names else ""
        if overridden:
            hint += f" A setting is given as --{_OVERRIDE}KEY=VALUE."
        raise InputError(f"--{error.flagname} is not a flag of this command. {hint}") from None
    except flags.Error as error:
        raise InputError(str(error)) from None
    texts: dict[str, list[str]] = values.flag_values_dict()
    if empty := [name for name in names if "" in texts[name]]:
        raise InputError(f"--{empty[0]} is empty.")
    overrides = {key.removeprefix(_OVERRIDE): texts[key][-1] for key in keys}
    return Arguments({name: texts[name] for name in names}, overrides, positional)


def _with_values(argv: list[str], keys: list[str]) -> list[str]:
    """Gives a value to each switch that has none. An override with none after it means true."""
    argv = [f"{word}={_SWITCHES[word]}" if word in _SWITCHES else word for word in argv]
    following = [*argv[1:], "--"]
    return [
        f"{word}=true" if word.startswith("--") and word[2:] in keys and after[:2] == "--" else word
        for word, after in zip(argv, following, strict=False)
    ]
