"""The command `export`."""

import sys
from contextlib import nullcontext

from leastwise.cli.console import tell
from leastwise.cli.flags import Flags, split_names
from leastwise.core.errors import InputError
from leastwise.data.output import replacing, write_csv
from leastwise.data.readers.files import read_table
from leastwise.inputs.arguments import choice
from leastwise.model_files.files import load

_FLAGS = {
    "sql": ("table", "dialect", "keep", "threshold", "original_scale"),
    "scorecard": ("data", "points", "odds", "points_to_double"),
}


def export(flags: Flags) -> None:
    form = choice("--format", flags.form, list(_FLAGS))
    given = {
        name: value
        for names in _FLAGS.values()
        for name in names
        if (value := getattr(flags, name)) is not None and value is not False and value != []
    }
    for name in given.keys() - _FLAGS[form]:
        raise InputError(f"--format {form} takes no --{name.replace('_', '-')}. Leave it out.")
    model = load(flags.model)
    with nullcontext(sys.stdout) if flags.output is None else replacing(flags.output) as file:
        if form == "sql":
            query = model.to_sql(**{"table": "data"} | given | {"keep": split_names(flags.keep)})
            if file.isatty() and not query.replace("\n", "").isprintable():
                raise InputError("The query holds control characters. Write it with --output.")
            print(f"{query};", file=file)
        else:
            card = model.scorecard(**given | {"data": flags.data and read_table(flags.data)})
            write_csv(card, file)
            tell("note", card.attrs["note"])
