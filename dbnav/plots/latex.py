"""Users' names in LaTeX, for tables and TikZ pictures."""

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "\N{MULTIPLICATION SIGN}": r"$\times$"}
    | {"[": "{[}", "*": "{*}"}  # After a line break, they would be taken as part of it.
)


def escaped(text: str) -> str:
    """The text on one line, in a form that LaTeX prints and does not obey."""
    return " ".join(text.split()).translate(_ESCAPES)
