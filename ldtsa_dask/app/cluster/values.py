"""The kinds of value in a cluster config, each held to a form that cannot carry a command."""

import re
from typing import Annotated

from dask.utils import parse_bytes, parse_timedelta
from pydantic import AfterValidator, BeforeValidator, Field

from ..settings import require_known


def matching(pattern: str, expected: str) -> AfterValidator:
    """A check that text has a form, which `expected` describes to the user."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


def _seconds(given: object) -> float:
    try:
        return parse_timedelta(str(given))
    except (ValueError, KeyError, IndexError):
        raise ValueError("expected seconds, or a time such as `30 minutes`") from None


def _memory(given: str) -> str:
    # A bare number would be taken as bytes.
    if not re.fullmatch(r"(?i)\d+(\.\d+)? ?[MGT]i?B?", given) or not parse_bytes(given):
        raise ValueError("expected a size with its unit, such as 16GiB")
    return given


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Memory = Annotated[str, AfterValidator(_memory)]
# These are pasted unquoted into a shell script.
Word = Annotated[str, matching(r"\w[\w.,:=+@/-]*", "one word of letters, digits and . , : = + @ / -")]
Folder = Annotated[
    str, matching(r"(?!-)([\w.~/+@-]|\$\w+|\$\{\w+\})+", "a path without spaces or shell syntax but $NAME")
]
Address = Annotated[
    str, matching(r"((tcp|tls)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d+/?", "tcp://HOST:PORT or tls://HOST:PORT")
]

#: Directives that choose where and when a job runs. Others set its shell or environment.
_SLURM_DIRECTIVES = (
    "--clusters --comment --constraint --exclude --exclusive --gres --hint --licenses --mail-type "
    "--mail-user --nice --no-requeue --nodelist --qos --requeue --reservation --time-min --tmp"
)
_PBS_DIRECTIVES = "-j -l -M -m -P -p -r"


def _directive(known: str) -> AfterValidator:
    def check(line: str) -> str:
        found = re.fullmatch(r"(--[\w-]+|-\w)([= ](?!-)[\w.,:=+@/&|*\[\]-]+)?", line)
        if not found:
            raise ValueError("expected one directive with its value, such as --qos=long or -l place=pack")
        require_known([found[1]], known.split(), "directive")
        return line

    return AfterValidator(check)


SlurmDirective = Annotated[str, _directive(_SLURM_DIRECTIVES)]
PbsDirective = Annotated[str, _directive(_PBS_DIRECTIVES)]
