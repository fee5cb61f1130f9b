"""Checks serialized Examples and SequenceExamples, and notes where each of their features lies."""

import numpy as np

from headwater.kernels.example import NO_KIND, field_size, nested_sizes
from headwater.kernels.frames import masked_crc32c
from headwater.kernels.jit import Bytes, Ints, IntTable, OutInts, OutIntTable, inline, kernel
from headwater.kernels.machine import COMPARED, common_prefix, crc32c_word, load8, load64
from headwater.kernels.wire import (
    BROKEN,
    FIRST,
    SECOND,
    is_single,
    last_word,
    read_field,
    scan_entry,
    scan_feature,
    short_entry,
)

# A map entry's fields. START and STOP enclose its value, which has SIZE bytes in deterministic form.
NAME, START, STOP, KIND, COUNT, SIZE, IS_TIDY = range(7)
# A name's fields. Its SECTION is the number of the record's field that holds it.
NAME_START, NAME_STOP, SECTION = range(3)
FEATURES, FEATURE_LISTS = 1, 2
# A record's fields. SECTIONS is the union of those it has. A tidy one has its fields in protobuf's layout.
RECORD_START, RECORD_STOP, FIRST_ENTRY, STOP_ENTRY, SECTIONS, IS_TIDY_RECORD, FAULT, CULPRIT = range(8)
ENTRY_FIELDS, NAME_FIELDS, RECORD_FIELDS = 7, 3, 8

SOUND, MALFORMED, HAS_FEATURE_LISTS, BAD_NAME, OTHER_KIND, TOO_MANY_NAMES, TOO_MANY_ENTRIES = range(7)


@inline
def _same_bytes(data: Bytes, one: int, other: int, size: int) -> bool:
    at = 0
    while at + 8 <= size and load64(data, one + at) == load64(data, other + at):
        at += 8
    while at < size and load8(data, one + at) == load8(data, other + at):
        at += 1
    return at == size


@inline
def _name_number(
    data: Bytes, start: int, stop: int, section: int, names: OutIntTable, slots: OutInts, known: int
) -> int:
    """Finds a name in the hash table, or adds it as number `known` if there is room."""
    slot = masked_crc32c(data, start, stop) & len(slots) - 1
    while slots[slot]:
        name = int(slots[slot] - 1)
        other = names[name, NAME_START]
        is_alike = names[name, NAME_STOP] - other == stop - start and names[name, SECTION] == section
        if is_alike and _same_bytes(data, start, other, stop - start):
            return name
        slot = slot + 1 & len(slots) - 1
    if known < len(names):
        names[known, NAME_START], names[known, NAME_STOP], names[known, SECTION] = start, stop, section
        slots[slot] = known + 1
    return known


@inline
def _scan_feature_list(data: Bytes, at: int, stop: int) -> tuple[int, bool]:
    """A FeatureList's deterministic size or BROKEN, and whether all its numbers are packed."""
    size, all_packed = 0, True
    while at < stop:
        tag, start, at = read_field(data, at, stop)
        kind, _, _, values_size, packed = scan_feature(data, start, at, True)
        if tag != FIRST or kind == BROKEN:
            return BROKEN, False
        size += field_size(nested_sizes(kind, values_size)[1])
        all_packed &= packed
    return size, all_packed


@inline
def _note_value(data: Bytes, start: int, stop: int, section: int, entries: OutIntTable, entry: int) -> bool:
    kind, count, first = NO_KIND, 0, start
    if section == FEATURES:
        kind, first, count, size, packed = scan_feature(data, start, stop, True)
        size = nested_sizes(kind, size)[1]
    else:
        size, packed = _scan_feature_list(data, start, stop)
    entries[entry, START], entries[entry, STOP], entries[entry, KIND] = first, stop, kind
    entries[entry, COUNT], entries[entry, SIZE] = count, size
    entries[entry, IS_TIDY] = packed and size == stop - start
    return kind != BROKEN and size != BROKEN


@inline
def _hint(data: Bytes, start: int, stop: int, hints: OutInts) -> np.uint64:
    """A name's place among the hints, from its two ends."""
    crc = crc32c_word(stop - start, last_word(data, start, min(start + 8, stop)))
    return np.uint64(crc32c_word(crc, last_word(data, start, stop)) & len(hints) - 1)


@inline
def _note_singles(
    data: Bytes, at: int, stop: int, entries: OutIntTable, entry: int, names: OutIntTable, hints: OutInts
) -> tuple[int, int]:
    """Runs through the usual features: one short value, under a name that has a hint.

    Returns the place and the number of the first other entry.
    """
    while entry < len(entries) and 8 <= at <= len(data) - 4 - COMPARED:
        is_short, key_stop, end = short_entry(data, at, stop)
        hint = hints[_hint(data, at + 4, key_stop, hints)] if is_short else 0
        if not hint:
            break
        own, name, kind = np.uint64(entry), np.uint64(hint - 1), load8(data, min(key_stop + 2, end - 1)) >> 3
        key, size = names[name, NAME_START], key_stop - at - 4
        if names[name, NAME_STOP] - key != size or key > at or common_prefix(data, at + 4, key) < size:
            break
        if not is_single(data, key_stop + 2, end, kind):
            break
        entries[own, NAME], entries[own, START], entries[own, STOP] = name, key_stop + 2, end
        entries[own, KIND], entries[own, SIZE] = kind, end - key_stop - 2
        entries[own, COUNT] = entries[own, IS_TIDY] = 1
        at, entry = end, entry + 1
    return at, entry


@kernel
def index_records(
    data: Bytes,
    sequence: bool,
    records: OutIntTable,
    entries: OutIntTable,
    names: OutIntTable,
    slots: OutInts,
    hints: OutInts,
) -> tuple[int, int, int]:
    """Returns SOUND or which table is full, the count of names, and a bound on the deterministic size.

    `slots` and `hints` arrive zeroed. Their lengths are powers of two, the first above that of `names`.
    """
    entry = known = bound = 0
    for row in range(len(records)):
        at, stop = records[row, RECORD_START], records[row, RECORD_STOP]
        records[row, FIRST_ENTRY], sections, tidy = entry, 0, True
        fault = SOUND if 0 <= at <= stop <= len(data) else MALFORMED
        while at < stop and not fault:
            tag, inner, at = read_field(data, at, stop)
            if tag != FIRST and not (tag == SECOND and sequence):
                fault = HAS_FEATURE_LISTS if tag == SECOND else MALFORMED
            section = tag >> 3
            tidy &= sections < section
            sections |= section
            bound += 11
            while inner < at and not fault:
                if section == FEATURES:
                    start, entry = _note_singles(data, inner, at, entries, entry, names, hints)
                    bound, inner = bound + start - inner, start
                    if inner == at:
                        break
                if entry == len(entries):
                    return TOO_MANY_ENTRIES, row, 0
                tag, start, inner = read_field(data, inner, at)
                key, key_stop, value, value_stop, in_order = scan_entry(data, start, inner)
                is_sound = _note_value(data, value, value_stop, section, entries, entry)
                if tag != FIRST or key == BROKEN or not is_sound:
                    fault = MALFORMED
                    break
                name = entries[entry, NAME] = _name_number(data, key, key_stop, section, names, slots, known)
                if name == len(names):
                    return TOO_MANY_NAMES, row, 0
                known = max(known, name + 1)
                if section == FEATURES and key >= 8:
                    hints[_hint(data, key, key_stop, hints)] = name + 1
                tidy &= in_order and entries[entry, IS_TIDY] == 1
                bound += field_size(field_size(key_stop - key) + field_size(entries[entry, SIZE]))
                entry += 1
        records[row, STOP_ENTRY], records[row, SECTIONS] = entry, sections
        records[row, IS_TIDY_RECORD], records[row, FAULT] = tidy, fault
    return SOUND, known, bound


@kernel
def place_entries(
    records: OutIntTable,
    entries: IntTable,
    columns: Ints,
    kinds: OutInts,
    cells: OutIntTable,
    sums: OutIntTable,
) -> int:
    """Gives each sound record a row of `cells`: the last entry of each column, or -1. Returns their count.

    `columns` gives each name's column, or -1 for a bad name. A column keeps the first kind that it meets.
    `sums` arrives zeroed, and leaves with each column's entries, values and bytes.
    """
    kept = 0
    for row in range(len(records)):
        if records[row, FAULT]:
            continue
        for column in range(len(kinds)):
            cells[kept, column] = -1
        for entry in range(records[row, FIRST_ENTRY], records[row, STOP_ENTRY]):
            if columns[entries[entry, NAME]] < 0:
                records[row, FAULT] = BAD_NAME
            else:
                cells[kept, columns[entries[entry, NAME]]] = entry
        for column in range(len(kinds)):
            entry = cells[kept, column]
            if entry >= 0 and kinds[column] and NO_KIND != entries[entry, KIND] != kinds[column]:
                records[row, FAULT], records[row, CULPRIT] = OTHER_KIND, entry
        if records[row, FAULT]:
            continue
        for column in range(len(kinds)):
            entry = cells[kept, column]
            if entry >= 0:
                kinds[column] |= entries[entry, KIND]
                sums[column, 0] += 1
                sums[column, 1] += entries[entry, COUNT]
                sums[column, 2] += entries[entry, SIZE]
        kept += 1
    return kept


# A summary's fields: the union of 1 << kind, the rows that have a list, and its least and greatest length.
KINDS, ROWS, LEAST, MOST, _LAST_ROW = range(5)
SUMMARY_FIELDS = 5


@kernel
def summarize_entries(records: IntTable, entries: IntTable, summaries: OutIntTable) -> None:
    """Fills a zeroed summary for each name. Of a record's entries with one name, the last counts."""
    for row in range(len(records)):
        for entry in range(records[row, STOP_ENTRY] - 1, records[row, FIRST_ENTRY] - 1, -1):
            name, count = entries[entry, NAME], entries[entry, COUNT]
            if summaries[name, _LAST_ROW] <= row and entries[entry, KIND]:
                summaries[name, KINDS] |= 1 << entries[entry, KIND]
                least = summaries[name, LEAST] if summaries[name, ROWS] else count
                summaries[name, LEAST] = min(least, count)
                summaries[name, MOST] = max(summaries[name, MOST], count)
                summaries[name, ROWS] += 1
            summaries[name, _LAST_ROW] = row + 1
