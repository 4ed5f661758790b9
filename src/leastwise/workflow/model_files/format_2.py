"""The migration from format 2, which kept no record of how each column was read."""

from leastwise.workflow.model_files.format_3 import Json


def as_format_3(body: Json) -> Json:
    """Only a model from `compare` answers every row, and format 2 does not say which those are."""
    return body | {"columns": {}, "request": body["request"] | {"answers_every_row": False}}
