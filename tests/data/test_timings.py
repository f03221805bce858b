import pytest

from optikit.core.errors import InputError
from optikit.data.timings import Timings, read_timings


def read(tmp_path, text, **settings):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return read_timings(tmp_path / "t.csv", **settings)


def test_names_stay_as_written_and_in_order(tmp_path):
    timings = read(tmp_path, "Device,Gateway,Note,Step time,Upload\n007,2,new,0.1,3\n[b]NA,01,,0.2,0\n")
    assert timings == Timings(("007", "[b]NA"), ("2", "01"), (0.1, 0.2), (3.0, 0.0))


@pytest.mark.parametrize("header", ["step time (ms),upload time [s]", "step_time_ms,upload in seconds"])
def test_units_in_the_header_are_kept_and_reconciled(tmp_path, header):
    timings = read(tmp_path, f"client,edge,{header}\na,e,20,0.57\n")
    assert (timings.step_time, timings.upload_time, timings.unit) == ((20,), (570,), "ms")


def test_decimal_settles_a_doubtful_number(tmp_path):
    text = "client;edge;step time;upload time\na;e;2;1,250\n"
    with pytest.raises(InputError, match="set decimal"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=",", encoding=None).upload_time == (1.25,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("client,edge,step,upload\na,e,1,2\nb,e,-1,2\n", 'row 3: column "step" is negative'),
        ("client,edge,step,upload\na,e,1,2 s\n", 'row 2: column "upload" holds "2 s"'),
        ("client,edge,step,upload\na,e,1,2\nb,e,1,2\na,e,1,2\n", 'row 4: client "a" is already in row 2'),
        ("client,edge,step,upload\na,East,1,2\nb,east,1,2\n", 'row 3: .*"east", and row 2 has "East"'),
        ("client,edge,step,upload\na,e,1,2\nb,,1,2\nc,e,1,2\n", 'row 3: column "edge" is empty'),
        ("client,step,upload\na,1,2\n", 'no column "edge"'),
        ("client,edge,step (ms),upload\na,e,1,2\n", "upload time in no stated unit"),
    ],
)
def test_a_wrong_file_is_reported_by_row(tmp_path, text, message):
    with pytest.raises(InputError, match=f"t.csv: .*{message}"):
        read(tmp_path, text)
