"""A sort during which something else happens."""

from gpusort.pipeline.files import sort_files
from gpusort.spec import parse_spec


def sort_and_meanwhile(group, sources, destination, phase, action, **options):
    """`action` is done once, when the sort first reports this phase."""
    due = [action]

    def progress(seen, _):
        if seen == phase and due:
            due.pop()()

    try:
        return sort_files(sources, destination, parse_spec(options), group, progress=progress)
    finally:
        assert not due, f"there was no phase {phase}"
