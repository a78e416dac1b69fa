"""The entry point of `sidecar`. It imports no library itself, so that it can say which extra is missing."""

import sys

_EXTRAS = ("server", "analysis", "report")
"""Each extra includes those before it."""
_EXTRA_OF_LIBRARY = {
    **dict.fromkeys(("deltalake", "duckdb", "numpy", "pyarrow", "scipy", "tabulate"), "analysis"),
    **dict.fromkeys(("jinja2", "markupsafe", "matplotlib", "networkx"), "report"),
}
_EXTRA_OF_COMMAND = {
    **dict.fromkeys(("archive", "export", "gate", "measure", "sample"), "analysis"),
    **dict.fromkeys(("audit", "report"), "report"),
}


def main() -> None:
    try:
        from sidecar import cli

        cli.main()
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library in ("", "sidecar"):
            raise
        extra = _extra_for(sys.argv[1] if len(sys.argv) > 1 else "", library)
        print(
            f"sidecar: this command needs the {extra} extra ({library} is missing): "
            f"pip install 'provenance-sidecar[{extra}]'",
            file=sys.stderr,
        )
        sys.exit(2)


def _extra_for(command: str, library: str) -> str:
    """Name the extra that holds both the missing library and the rest of what the command needs.

    For example, `sidecar report` first misses click. Installing `server` would only lead to the next error.
    """
    return max(_EXTRA_OF_COMMAND.get(command, "server"), _EXTRA_OF_LIBRARY.get(library, "server"), key=_EXTRAS.index)


if __name__ == "__main__":
    main()
