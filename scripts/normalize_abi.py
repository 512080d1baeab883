#!/usr/bin/env python3
"""Removes the allowed differences from two abidw files, in place. Used by scripts/check-abi.

    normalize_abi.py RELEASED CURRENT

An abidiff suppression for appended members would hide the other changes to the same struct, so the
appended members are removed here and abidiff compares the rest without suppressions.
"""

import sys
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

PUBLIC_HEADER = "nxlock.h"
# Callers access these only through pointers that the library returns.
LIBRARY_ALLOCATED_STRUCTS = {
    "nxl_party",
    "nxl_promise",
    "nxl_report",
    "nxl_server_report",
    "nxl_state",
    "nxl_value",
}


def remove_symbol_versions(corpus: Element) -> None:
    """abidiff pairs functions by name and version; check-abi verifies the versions separately."""
    for element in corpus.iter():
        if element.tag == "elf-symbol":
            element.attrib.pop("version", None)
            element.attrib.pop("is-default-version", None)
        elif symbol_id := element.get("elf-symbol-id"):
            element.set("elf-symbol-id", symbol_id.partition("@")[0])


def make_private_structs_opaque(corpus: Element) -> None:
    """Replaces each struct that the public header does not define by a forward declaration."""
    for struct in corpus.findall(".//class-decl"):
        if Path(struct.get("filepath", "")).name != PUBLIC_HEADER:
            del struct[:]
            struct.attrib.pop("size-in-bits", None)
            struct.set("is-declaration-only", "yes")


def is_extensible(struct: Element) -> bool:
    """Returns true if the library allocates the struct or its first member is its size."""
    first_member = struct.find("data-member/var-decl")
    if first_member is None:
        return False
    return first_member.get("name") == "size" or struct.get("name") in LIBRARY_ALLOCATED_STRUCTS


def remove_appended_members(released: Element, current: Element) -> None:
    """Truncates each extensible struct in `current` to its member count and size in `released`."""
    released_structs = {
        struct.get("name"): struct
        for struct in released.iter("class-decl")
        if is_extensible(struct)
    }
    for struct in current.findall(".//class-decl"):
        released_struct = released_structs.get(struct.get("name"))
        if released_struct is None:
            continue
        released_member_count = len(released_struct.findall("data-member"))
        for member in struct.findall("data-member")[released_member_count:]:
            struct.remove(member)
            struct.set("size-in-bits", released_struct.attrib["size-in-bits"])


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("usage: normalize_abi.py RELEASED CURRENT")
    paths = [Path(argument) for argument in sys.argv[1:]]
    corpora = [ElementTree.parse(path).getroot() for path in paths]
    for corpus in corpora:
        remove_symbol_versions(corpus)
        make_private_structs_opaque(corpus)
    remove_appended_members(*corpora)
    for path, corpus in zip(paths, corpora, strict=True):
        path.write_bytes(ElementTree.tostring(corpus) + b"\n")


if __name__ == "__main__":
    main()
