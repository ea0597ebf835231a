"""What lies among people's documents, known by its name: what systems leave there, and documents of other formats."""

_LEFT_BY_SYSTEMS = {
    "recycle bin": (
        "$recycle.bin",  # Windows
        "#recycle",  # Synology, Asustor
        "@recycle",  # QNAP
        "network recycle bin",
        "network trash folder",  # AFP shares
        "trashbox",  # Buffalo
        "files_trashbin",  # Nextcloud
    ),
    "snapshot": (
        "#snapshot",  # Synology
        "@sharesnap",
        "@recently-snapshot",  # QNAP
        "~snapshot",  # NetApp
        "files_versions",  # Nextcloud
    ),
    "system": (
        "system volume information",  # Windows
        "dfsrprivate",
        "thumbs.db",
        "desktop.ini",
        "__macosx",  # macOS
        "temporary items",
        "lost+found",  # Linux
        "@eadir",  # Synology
        "@tmp",
    ),
}
_KINDS = {name: kind for kind, names in _LEFT_BY_SYSTEMS.items() for name in names}
# Older Windows. In any other case, these may be a person's own words.
_OLD_BINS = ("RECYCLER", "RECYCLED")

_SUFFIXES = {
    "DjVu": "djvu djv",
    "TIFF": "tif tiff",
    "JPEG 2000": "jp2 jpx jpm",
    "PostScript": "ps",
    "DVI": "dvi",
    "XPS": "xps oxps",
    "OFD": "ofd",
    "CAJ": "caj",
    "Kindle": "mobi prc azw azw3 azw4 kfx",
    "FictionBook": "fb2 fbz",
    "iBooks": "ibooks",
    "Microsoft Reader": "lit",
    "CHM": "chm",
    "comic archive": "cbz cbr cb7 cbt",
    "Word": "doc docx docm",
    "PowerPoint": "ppt pptx",
    "OpenDocument": "odt odp",
    "RTF": "rtf",
    "Pages": "pages",
    "WordPerfect": "wpd",
    "Hangul": "hwp hwpx",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
OTHER_FORMATS = frozenset(_SUFFIXES)


def clutter_kind(name: str) -> str | None:
    """One of: hidden, recycle bin, snapshot, system."""
    if name.startswith("."):
        return "hidden"
    # Office's note that a file is open.
    if name.startswith("~$"):
        return "system"
    return "recycle bin" if name in _OLD_BINS else _KINDS.get(name.lower())


def other_format(name: str) -> str | None:
    _, dot, suffix = name.lower().removesuffix(".zip").removesuffix(".gz").rpartition(".")
    return _FORMATS.get(suffix) if dot else None
