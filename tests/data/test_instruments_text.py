"""Text as loggers, oscilloscopes and LabVIEW write it gives every sample, or a message with the cause."""

import numpy as np
import pytest

from optikit.core.errors import InputError
from tests.data.helpers import columns_of, everything, load, refusal, suggested

TIME = [n / 1000 for n in range(60)]
X, Y = np.random.default_rng(0).normal(size=(2, 60)).round(4).tolist()
STATE = ["Walking"] * 30 + ["Jogging"] * 30


def lines(pattern):
    return "".join(
        pattern.format(t=t, x=x, y=y, state=state, n=n) + "\n"
        for n, (t, x, y, state) in enumerate(zip(TIME, X, Y, STATE, strict=True))
    )


def read(tmp_path, text, name="a.txt", **settings):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return columns_of(tmp_path / name, **settings)


def numbered(*columns):
    return {str(number): column for number, column in enumerate(columns, 1)}


PLAIN = {
    "spaces": (lines("{t} {x} {y}  "), numbered(TIME, X, Y)),
    "aligned": (lines("  {t:10.4f}  {x:12.4e} {y:9.4f}"), numbered(TIME, X, Y)),
    "spaces and tabs": (lines("{t} {x}\t{y}"), numbered(TIME, X, Y)),
    "spaces and decimal commas": (lines("{t} {x} {y}").replace(".", ","), numbered(TIME, X, Y)),
    "spaces and a label": (lines("{x} {state}"), numbered(X, STATE)),
    "spaces and a header": ("x y state\n" + lines("{x} {y} {state}"), {"x": X, "y": Y, "state": STATE}),
    "spaces and a title": ("Rig 2, run of Monday\n\nx y\n" + lines("{x} {y}"), {"x": X, "y": Y}),
    "spaces and a comment": ("# x y\n" + lines("{x} {y}"), {"x": X, "y": Y}),
    "spaces and units": ("x (g) y [g]\n" + lines("{x} {y}"), {"x (g)": X, "y [g]": Y}),
    "spaces and long names": ("left x   right y\n" + lines("{x} {y}"), {"left x": X, "right y": Y}),
    "spaces and quoted names": ('"left x" "right y"\n' + lines("{x} {y}"), {"left x": X, "right y": Y}),
    "spaces and an ending": (lines("{x} {y};"), numbered(X, Y)),
    "a lone column with a long name": ("sensor 1\n" + lines("{x}"), {"sensor 1": X}),
    "names with numbers": (lines("Pump 1\t{x}"), numbered(["Pump 1"] * 60, X)),
    "a text label": (lines("{x},{y},{state}"), numbered(X, Y, STATE)),
    "a text label and an ending": (lines("7,{state},{x},{y};"), numbered([7] * 60, STATE, X, Y)),
    "a separator and an ending": (lines("{state},{x},{y},;"), numbered(STATE, X, Y)),
    "an ending below a header": ("x,y;\n" + lines("{x},{y};"), {"x": X, "y": Y}),
    "an ending below a header without": ("x\ty\n" + lines("{x}\t{y};"), {"x": X, "y": Y}),
    "times": (lines("10:00:{n:02},{x}"), numbered([f"10:00:{n:02}" for n in range(60)], X)),
    "numbers for names": ("state,400,410\n" + lines("{state},{x},{y}"), {"state": STATE, "400": X, "410": Y}),
    "numbers for some names": (
        "id,7,3,5\n" + lines("{n},{t},{x},{y}"),
        {"id": [*range(60)], "7": TIME, "3": X, "5": Y},
    ),
    "row names of R": ('"x","y"\n' + lines('"{n}",{x},{y}'), {"x": X, "y": Y}),
    "row names of R, and spaces": ('"x" "y"\n' + lines('"{n}" {x} {y}'), {"x": X, "y": Y}),
    "words alone": (lines("{state},{state}"), numbered(STATE, STATE)),
    "words alone below a header": ("a,b\n" + lines("{state},{state}"), {"a": STATE, "b": STATE}),
    "a setting of words just above the header": (
        "Length,60\nSource,CH1\nSecond,Volt\n" + lines("{t},{x}"),
        {"Second": TIME, "Volt": X},
    ),
    "counting names above a text": ("0,1,2\n" + lines("{x},{y},{state}"), {"0": X, "1": Y, "2": STATE}),
    "years above texts": (
        "id,2020,2021\n" + lines("{n},{state},{x}"),
        {"id": [*range(60)], "2020": STATE, "2021": X},
    ),
    "first names that never come again": (
        "who,n\nAda,7\nBo,9\n" + lines("{state},{n}"),
        {"who": ["Ada", "Bo", *STATE], "n": [7, 9, *range(60)]},
    ),
    "comments": ("# rig 2\n# 1 kHz\n" + lines("{t},{x},{y}"), numbered(TIME, X, Y)),
    "settings above": (
        "Model,MSO54\nRecord Length,60\nUnits,V\n\nTIME,CH1\n" + lines("{t},{x}"),
        {"TIME": TIME, "CH1": X},
    ),
    "settings of each channel above": (
        "Model,MDO3\nType,ANALOG,ANALOG\nScale,1,2\nLabel,,\nTIME,CH1,CH2\n" + lines("{t},{x},{y}"),
        {"TIME": TIME, "CH1": X, "CH2": Y},
    ),
    "settings above and no header": (
        "Source,CH1\nRecord Length,60\nInterval,0.001\n" + lines("{t},{x}"),
        numbered(TIME, X),
    ),
    "many settings above": (
        "".join(f"Setting {n}: on\n" for n in range(40)) + "x;y\n" + lines("{x};{y}"),
        {"x": X, "y": Y},
    ),
}


@pytest.mark.parametrize("case", PLAIN)
def test_every_sample_is_read(tmp_path, case):
    text, expected = PLAIN[case]
    assert read(tmp_path, text) == expected


def test_a_first_row_with_a_gap_or_a_class_of_its_own_is_still_data(tmp_path):
    found = read(tmp_path, "Sitting,0.5,?,1\n" + lines("{state},{x},{y},{n}").replace("Jogging", "Sitting"))
    assert (found["1"][0], found["2"]) == ("Sitting", [0.5, *X])
    found = read(tmp_path, "Sitting,0.5,0.1,1\n" + lines("{state},{x},{y},{n}"))
    assert (found["1"][0], found["2"]) == ("Sitting", [0.5, *X])


def test_a_bad_cell_is_not_taken_for_a_header(tmp_path):
    found = read(tmp_path, "x,state\n0.5,Walking\noverload,Walking\n" + lines("{x},{state}"))
    assert found["state"] == ["Walking", "Walking", *STATE]
    found = read(tmp_path, "x,state\nE1,Walking\nE2,Walking\n" + lines("{x},{state}"))
    assert found["state"] == ["Walking", "Walking", *STATE]
    assert len(read(tmp_path, "x\noverload\noverload\n" + lines("{x}"))["x"]) == 62


@pytest.mark.parametrize("first", ["#DIV/0!,0.5", "about 3,0.5,-0.1", "0.5,ERR,0.1,0.3"])
def test_a_bad_cell_does_not_make_the_first_row_a_header(tmp_path, first):
    found = read(tmp_path, first + "\n" + lines(",".join(["{x}"] * len(first.split(",")))))
    assert found["1"][1:] == X


def test_a_row_of_totals_is_no_sample_though_it_fills_every_input(tmp_path):
    for name in ("ok", "worn"):
        (tmp_path / f"{name}.csv").write_text(scope("{side},,{t:.4f},{x},", X) + "Total,,,9.5,99.5,\n")
    assert "ok.csv: row 61: the row looks like a summary" in refusal(tmp_path, window=4)
    assert everything(load(tmp_path, window=4, drop_bad=True, columns="5")).max() < 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("left x right y\n" + lines("{x} {y}"), "row 1 .* 2 columns.*header_row"),
        ("t,x\n" + lines("{n},{x},{y}"), "row 1 does not name each of the 3 columns"),
        ("518 642\n519 640\n517 641\n", "several numbers.*separator"),
        ("Rig 2\n" + lines("{t},{x},{y}"), r"skip_rows = \[1\]"),
        (lines("7,{state},{x};") * 8 + "7,Walking,1.5;7,Walking,2.5;\n", "row 481: has more cells"),
    ],
)
def test_a_layout_in_doubt_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


SETTINGS = ["Record Length,2.5e+03", "Sample Interval,4e-06", ",", "Source,CH1", "Vertical Units,V"]


def scope(pattern, samples, top=""):
    sides = SETTINGS + [","] * len(samples)
    return top + "".join(
        pattern.format(side=side, t=n / 1000 - 0.01, x=x) + "\n"
        for n, (side, x) in enumerate(zip(sides, samples, strict=False))
    )


@pytest.mark.parametrize(
    ("pattern", "top", "names"),
    [
        ("{side},,  {t:.4f},  {x},", "", ["4", "5"]),
        ("{side},,{t:.4f},{x},,{side},,{t:.4f},{x}", "", ["4", "5", "10", "11"]),
        ("{t:.4f},{x},,{side}", "", ["1", "2"]),
        ("{side},,{t:.4f},{x}", ",,,Second,Volt\n", ["Second", "Volt"]),
        ("{side},,{t:.4f},{x}", "Model,TDS,,Second,Volt\n".replace("TDS", "2024"), ["Second", "Volt"]),
    ],
)
def test_settings_beside_the_samples_are_left_out(tmp_path, pattern, top, names):
    found = read(tmp_path, scope(pattern, X, top), "a.csv")
    assert (list(found), found[names[-1]]) == (names, X)


def measurement(samples, *, separator="\t", decimal=".", clocks="One", segments=1, step="0.001000"):
    names = {"One": "X_Value|x|y", "No": "X_Value|x|y", "Multi": "X_Value|x|X_Value|y"}[clocks]
    row = {"One": "{t}|{x}|{y}", "No": "|{x}|{y}", "Multi": "{t}|{x}|{t}|{y}"}[clocks]
    word = "Tab" if separator == "\t" else "Comma"
    text = f"LabVIEW Measurement|\nWriter_Version|2\nSeparator|{word}\nDecimal_Separator|.\n"
    text += f"X_Columns|{clocks}\n***End_of_Header***|\n"
    rows = [row.format(t=n / 1000, x=x, y=y) for n, (x, y) in enumerate(samples)]
    rows[1] += "|valve opened"
    for part in np.array_split(rows, segments):
        text += "|\n***Start_Special***\n1|2|3\n***End_Special***\nChannels|2||\nSamples|60|60|\n"
        text += f"Delta_X|{step}|{step}|\n***End_of_Header***|||\n{names}|Comment\n" + "\n".join(part) + "\n"
    return text.replace(".", decimal).replace("|", separator)


@pytest.mark.parametrize(
    "form", [{}, {"decimal": ","}, {"separator": ","}, {"clocks": "No"}, {"clocks": "Multi"}, {"segments": 3}]
)
@pytest.mark.parametrize("name", ["a.lvm", "a.txt"])
def test_a_labview_measurement_is_read_below_its_headers(tmp_path, form, name):
    found = read(tmp_path, measurement(zip(X, Y, strict=True), **form), name)
    assert (list(found), found["x"], found["y"]) == (["X_Value", "x", "y"], X, Y)


def test_a_measurement_cut_short_or_with_other_channels_is_refused(tmp_path):
    text = measurement(zip(X, Y, strict=True), segments=2)
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path, text[:60], "a.lvm")
    with pytest.raises(InputError, match="a segment with other channels"):
        read(tmp_path, text.replace("\ty\t", "\tz\t", 1), "a.lvm")


@pytest.mark.parametrize(
    ("suffix", "save", "channels"),
    [
        (".lvm", lambda values: measurement(zip(values, -values, strict=True)), ["x", "y"]),
        (".CSV", lambda values: scope("{side},,{t:.4f},{x},", values), ["5"]),
    ],
)
def test_a_folder_of_them_is_a_signal_without_its_clock(tmp_path, suffix, save, channels):
    for name, height in (("ok", 1), ("worn", 3)):
        (tmp_path / f"{name}{suffix}").write_text(save((height * np.sin(np.arange(600) / 5)).round(4)))
    (tmp_path / "README.txt").write_text("Two runs of the rig.\n")
    dataset = suggested(tmp_path, compression=0)[1]
    assert (dataset.summary["rows"], dataset.preprocessing["channels"]) == (1200, channels)
    assert everything(dataset).max() == pytest.approx(3, abs=1e-3)
    assert ("ok.CSV (like 1 other): the settings" in " ".join(dataset.summary["dropped"])) == (
        suffix == ".CSV"
    )
    assert dataset.preprocessing["rate"] == (1000 if suffix == ".lvm" else None)
