import logging
from importlib.metadata import EntryPoint, distributions

log = logging.getLogger("evaltrack")


def offered(group: str) -> list[tuple[str, EntryPoint]]:
    """Each package's name and entry points. The standard `entry_points()` gives none if any package's are damaged."""
    by_package: dict[str, list[EntryPoint]] = {}
    for package in distributions():
        try:
            if points := package.entry_points.select(group=group):
                by_package.setdefault(str(package.name), list(points))  # the first on sys.path is the one imported
        except (ValueError, TypeError, OSError) as error:
            log.warning(f"The entry points of {package.name} are left out: its entry_points.txt is damaged ({error}).")
    return [(name, point) for name, points in sorted(by_package.items()) for point in points]
