"""Scripts that run in a process of their own, since their library may crash."""

import sys

# Started by its path, a script would import its neighbours in place of libraries of the same names.
_START = "import runpy, sys; sys.path[:] = sys.argv[3:]; runpy.run_path(sys.argv[2], run_name='__main__')"


def script_command(script: str, argument: str = "") -> list[str]:
    """The script imports what this process would, and finds `argument` as sys.argv[1]."""
    return [sys.executable, "-c", _START, argument, script, *map(str, sys.path)]
