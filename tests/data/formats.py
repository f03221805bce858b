"""Writers for the binary formats that instruments save."""

import h5py
import numpy as np
from nptdms import ChannelObject, TdmsWriter
from openpyxl import Workbook


def save_workbook(path, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def save_tdms(path, rate=None, **groups):
    properties = {"wf_increment": 1 / rate} if rate else {}
    with TdmsWriter(path) as writer:
        for group, channels in groups.items():
            writer.write_segment([ChannelObject(group, *each, properties) for each in channels.items()])
    return path


def save_matlab_7_3(path, variables):
    """A dict is a struct, a list a cell array, and a tuple of dicts an array of structs."""

    def references(group, name, values):
        hidden = group.file.require_group("#refs#")
        return group.create_dataset(
            name, data=[[put(hidden, str(len(hidden)), each).ref] for each in values], dtype=h5py.ref_dtype
        )

    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, inner in value.items():
                put(node, field, inner)
        elif isinstance(value, tuple):
            node, kind = group.create_group(name), "struct"
            for field in value[0]:
                references(node, field, [each[field] for each in value])
        elif isinstance(value, list):
            node, kind = references(group, name, value), "cell"
        elif isinstance(value, str):
            node, kind = group.create_dataset(name, data=[[ord(c)] for c in value], dtype="u2"), "char"
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T, dtype="f8"), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path
