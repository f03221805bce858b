from optikit.data.suggest import suggest
from tests.data.helpers import load, refusal


def test_the_fan_file_is_recognised_as_a_signal_with_a_recording_for_each_speed(real_data):
    path = real_data / "fan" / "accelerometer.csv"
    dataset = load(path, **suggest(path, {"label": "wconfid"}).settings)
    assert (dataset.summary["rows"], dataset.summary["recordings"]) == (153_000, 51)
    assert (dataset.input_shape, len(set(dataset.groups))) == ((8, 12), 17)


def test_cwru_files_are_recognised(real_data):
    dataset = load(real_data / "cwru", **suggest(real_data / "cwru", {}).settings)
    assert dataset.classes == ("97", "105", "118", "130", "3005")


def test_neu_det(real_data):
    summary = load(real_data / "neu-det", files="*_10?.jpg").summary
    assert {name: sum(counts.values()) for name, counts in summary["classes"].items()} == {
        "crazing": 10,
        "inclusion": 10,
        "patches": 9,
        "pitted_surface": 10,
        "rolled-in_scale": 10,
        "scratches": 10,
    }


def test_edge_iiotset_has_shifted_rows_duplicates_and_hexadecimal(real_data):
    folder = real_data / "edge-iiotset"
    assert 'MITM_attack.csv: row 2: column "tcp.srcport" holds "_ipps' in refusal(folder, label="Attack_type")
    dataset = load(folder, **suggest(folder, {"label": "Attack_type", "drop_bad": True}).settings)
    assert len(dataset.summary["columns"]) == 63
    assert "icmp.checksum" in dataset.preprocessing["numeric"]
    assert "0.0" not in dataset.preprocessing["categories"]["ip.dst_host"]
    assert "814 duplicate rows" in dataset.summary["dropped"][-1]
