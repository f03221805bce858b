import pytest

from optikit.core.errors import InputError
from optikit.data.timings import Timings, read_timings


def read(tmp_path, text, **settings):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return read_timings(tmp_path / "t.csv", **settings)


def test_names_stay_as_written_and_an_unused_column_gets_a_note(tmp_path, caplog):
    timings = read(tmp_path, "Device,Gateway,Note,Step time,Upload\n007,2,new,0.1,3\n[b]NA,01,,0.2,0\n")
    assert timings == Timings(("007", "[b]NA"), ("2", "01"), {"step_time": (0.1, 0.2), "upload_time": (3, 0)})
    assert 'no use is made of "Note"' in caplog.text


def test_spreads_downloads_and_dropouts(tmp_path, caplog):
    header = "client,step (ms),upload (s),upload sd,download (ms),spread,Dropout (%)"
    timings = read(tmp_path, f"{header}\na,1,2,1,30,0.1,5\nb,1,4,1,40,0.2,0\n")
    assert (timings.edge_names, timings.samples, caplog.text) == (None, {}, "")
    assert timings.columns == {
        "step_time": (1, 1),
        "upload_time": (2000, 4000),
        "download_time": (30, 40),
        "step_spread": (0.1, 0.2),
        "upload_spread": (0.5, 0.25),
        "download_spread": (0.1, 0.2),
        "dropout_probability": (0.05, 0),
    }


def test_repeated_rows_are_measurements_and_a_dropped_round_needs_no_times(tmp_path):
    rows = ["client,edge,step,upload,dropped", "b,e,1,2,0", "a,f,5,6,0", "b,e,,,1", "b,e,3,8,0", "b,e,2,5,0"]
    timings = read(tmp_path, "\n".join(rows))
    assert (timings.client_names, timings.edge_names) == (("b", "a"), ("e", "f"))
    assert timings.columns == {"step_time": (2, 5), "upload_time": (5, 6), "dropout_probability": (0.25, 0)}
    assert timings.samples == {"step": [[1, 3, 2], [5]], "upload": [[2, 8, 5], [6]]}


@pytest.mark.parametrize("header", ["step time (ms),upload time [s]", "step_time_ms,upload in seconds"])
def test_units_in_the_header_are_kept_and_reconciled(tmp_path, header):
    timings = read(tmp_path, f"client,edge,{header}\na,e,20,0.57\n")
    assert (*timings.columns.values(), timings.unit) == ((20,), (570,), "ms")


def test_decimal_settles_a_doubtful_number(tmp_path):
    text = "client;edge;step time;upload time\na;e;2;1,250\n"
    with pytest.raises(InputError, match="set decimal"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=",", encoding=None).columns["upload_time"] == (1.25,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("client,edge,step,upload\na,e,1,2\nb,e,-1,2\n", 'row 3: column "step" is negative'),
        ("client,edge,step,upload\na,e,1,2 s\n", 'row 2: column "upload" holds "2 s"'),
        ("client,edge,step,upload\na,e,1,2\nb,e,1,2\na,f,1,2\n", 'row 4: .*"f" here, but under "e" in row 2'),
        ("client,step,upload,dropout\na,1,2,0\nb,1,2,15\n", 'row 3: column "dropout" is no probability'),
        ("client,step,upload,dropout\na,1,2,0\nb,,,1\n", 'client "b" has no row with timings'),
        ("client,step (s),upload (s),upload spread (s)\na,1,2,1\n", "should be a share"),
        ("client,edge,step,upload\na,East,1,2\nb,east,1,2\n", 'row 3: .*"east", and row 2 has "East"'),
        ("client,edge,step,upload\na,e,1,2\nb,,1,2\nc,e,1,2\n", 'row 3: column "edge" is empty'),
        ("client,edge,upload\na,1,2\n", 'no column "step_time"'),
        ("client,edge,step (ms),upload\na,e,1,2\n", "upload time in no stated unit"),
    ],
)
def test_a_wrong_file_is_reported_by_row(tmp_path, text, message):
    with pytest.raises(InputError, match=f"t.csv: .*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize("summary", ["Total,9,9", "MEAN,2,5", "Gesamt,10,26"])
def test_a_summary_row_is_not_taken_for_a_client(tmp_path, summary):
    path = tmp_path / "t.csv"
    path.write_text(f"client,step,upload\na,1,5\nb,2,6\nc,3,7\nd,4,8\n{summary}\n")
    with pytest.raises(InputError, match=r"row 6: .* looks like a summary.*skip_rows = \[6\]"):
        read_timings(path)
    assert read_timings(path, skip_rows=[6]).client_names == tuple("abcd")


@pytest.mark.parametrize(
    "text",
    [
        "client,edge,step,upload\na,e,1,2\nb,e,1,2\nc,e,1,2\nd,e,1,2\nslow,e,4,8\n",
        "client,step,upload\na,1,2\na,1,2\na,1,2\nslow,1,2\nslow,4,8\n",
    ],
)
def test_a_straggler_as_slow_as_all_others_together_is_a_client(tmp_path, text):
    assert read(tmp_path, text).client_names[-1] == "slow"


@pytest.mark.parametrize(
    ("header", "stayed", "dropped"),
    [
        ("dropout (%)", "0", ",,,100"),
        ("dropout (%)", "0%", ",,,100%"),
        ("dropped", "False", "NaN,NaN,NaN,True"),
        ("dropped", "no", "9,timeout,9,yes"),
        ("dropout", "0", "9,9,,1"),
    ],
)
def test_a_dropped_round_as_logs_write_it(tmp_path, header, stayed, dropped):
    timings = read(tmp_path, f"client,step,upload,download,{header}\na,1,2,3,{stayed}\na,{dropped}\n")
    assert timings.samples == {"step": [[1]], "upload": [[2]], "download": [[3]]}
    assert timings.columns["dropout_probability"] == (0.5,)


def test_shares_as_a_spreadsheet_saves_them(tmp_path):
    columns = read(tmp_path, "client;step;upload;spread;dropout\na;1;2;30%;0,5 %\nb;1;2;40%;0\n").columns
    assert (columns["upload_spread"], columns["dropout_probability"]) == ((0.3, 0.4), (0.005, 0))
    with pytest.raises(InputError, match='row 3: column "step" is empty'):
        read(tmp_path, "client,step,upload,dropout (%)\na,1,2,0\na,,,1\n")


def test_a_unit_in_wide_brackets(tmp_path):
    header = "client,step time\uff08ms\uff09,upload time\uff08s\uff09"
    (tmp_path / "t.csv").write_text(f"{header}\na,1,5\n", "utf-8")
    timings = read_timings(tmp_path / "t.csv")
    assert (timings.unit, timings.columns["upload_time"]) == ("ms", (5000,))
