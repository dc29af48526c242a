"""Reads a command's flags with absl, without defining any global ones."""

from typing import NamedTuple

from absl import flags

from jswarm.core.errors import InputError, suggest

_OVERRIDE = "config."


class Arguments(NamedTuple):
    flags: dict[str, str | None]
    overrides: dict[str, str]  # by config key
    positional: list[str]


def parse(argv: list[str], names: list[str]) -> Arguments:
    """Reads the flags `names`; and if `config` is one, any number of `--config.KEY=VALUE`.

    Overrides stay text, to be parsed by their fields once every component's name is known.
    """
    values = flags.FlagValues()
    try:
        argv = values.read_flags_from_files(argv)
        given = [word.lstrip("-").partition("=")[0] for word in argv if word.startswith("--")]
        keys = [name for name in given if name.startswith(_OVERRIDE) and "config" in names]
        for name in dict.fromkeys(names + keys):
            flags.DEFINE_string(name, None, "", flag_values=values, module_name=__name__)
        positional = values(["jswarm", *_with_values(argv, keys)])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggest(f"--{error.flagname}", [f"--{name}" for name in names]) if names else ""
        if "config" in names:
            hint += f" A setting is given as --{_OVERRIDE}KEY=VALUE."
        raise InputError(f"--{error.flagname} is not a flag of this command. {hint}") from None
    except flags.Error as error:
        raise InputError(str(error)) from None
    for name in names:
        if values[name].value == "":
            raise InputError(f"--{name} is empty.")
    overrides = {key.removeprefix(_OVERRIDE): str(values[key].value) for key in keys}
    return Arguments({name: values[name].value for name in names}, overrides, positional)


def _with_values(argv: list[str], keys: list[str]) -> list[str]:
    """An override with no value after it means true."""
    following = [*argv[1:], "--"]
    return [
        f"{word}=true" if word.startswith("--") and word[2:] in keys and after[:2] == "--" else word
        for word, after in zip(argv, following, strict=False)
    ]
