"""Names of sites, each of which must be able to name a folder on any system."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from graphwright.base.errors import InputError

_FORBIDDEN = '/\\:*?"<>|'
_MOST_BYTES = 200


def _usable(name: str) -> str:
    letters = "".join("_" if x in _FORBIDDEN or not x.isprintable() else x for x in name)
    return letters.encode()[:_MOST_BYTES].decode(errors="ignore").strip(" .")


def check_site_names(names: Iterable[object]) -> None:
    taken: dict[str, str] = {}
    for name in names:
        if not isinstance(name, str) or not name or _usable(name) != name:
            raise InputError(
                f"the site name {name!r} cannot name a folder.\n"
                f"Use a short text with no dot or space at either end, and none of {_FORBIDDEN}"
            )
        if (twin := taken.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"the site names {twin!r} and {name!r} would share a folder on some systems.\nRename one of them."
            )


def site_names(sources: Sequence[str]) -> list[str]:
    """Name sites after their files or folders and, where that is not enough, the folders above. Else number them."""
    paths = [Path(source).resolve() for source in sources]
    names = [_usable(path.name if path.is_dir() else path.stem) for path in paths]
    for choice in (names, [_usable(f"{path.parent.name}-{name}") for path, name in zip(paths, names, strict=True)]):
        if all(choice) and len({name.casefold() for name in choice}) == len(choice):
            return choice
    return [str(k) for k in range(1, len(names) + 1)]
