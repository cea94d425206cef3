import numpy as np
import pytest

from rppg_engine.nodes.tables import TableError
from rppg_engine.training.pressure.manifest import read_manifest

CLEAN = "person,video,sbp,dbp,state\nanna,a.mp4,120.5,80,deep-breathing\nbo,b c.mp4,135,88.5,\n"


@pytest.fixture
def read(tmp_path):
    for name in ("a.mp4", "b c.mp4"):
        (tmp_path / name).touch()

    def read(text, continuous="", **options):
        (tmp_path / "manifest.csv").write_text(text, encoding="utf-8", newline="")
        (tmp_path / "bp.csv").write_text(continuous)
        return read_manifest(tmp_path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffPerson;VIDEO;SBP;Dbp;State\r\n;;;;\r\nAnna;a.mp4;120,5;80;Deep Breathing\r\n"
        "\r\nBO;b c.mp4;135;88,5;\r\n",
        'Study 3\n\nDiastolic (mmHg),Systolic (mmHg),Subject,File,state,notes\n80,"120,5",anna,a.mp4,deep_breathing,x\n'
        '"88,5",135, bo ,b c.mp4\n',
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(read, text):
    rows = [(each.person, each.video.name, each.reference, each.state) for each in read(text)]
    assert rows == [("anna", "a.mp4", (120.5, 80), "deep-breathing"), ("bo", "b c.mp4", (135, 88.5), None)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("bo,b c.mp4,80,120,", "swapped"),
        ("bo,gone.mp4,120,80,", "gone.mp4"),
        ("bo,b c.mp4,16,10.7,", "outside 60 to 280 mmHg"),
        ("bo,b c.mp4,120,,", "dbp is empty"),
        (",b c.mp4,120,80,", "person is empty"),
        ("bo,b c.mp4,120,80,hypertensive", "state is 'hypertensive'"),
        ("bo,./a.mp4,120,80,", "also on line 2"),
    ],
)
def test_a_faulty_row_is_refused_by_its_line(read, row, cause):
    with pytest.raises(TableError, match=f"line 3: .*{cause}"):
        read(f"person,video,sbp,dbp,state\nanna,a.mp4,120,80,\n{row}\n")


def test_all_faulty_rows_are_named_at_once(read):
    with pytest.raises(TableError, match=r"line 2: .*swapped.*\n.*line 3: .*gone"):
        read("person,video,sbp,dbp\nanna,a.mp4,80,120\nbo,gone.mp4,120,80\n")


def test_continuous_readings_are_interpolated_but_not_across_gaps(read):
    (recording,) = read("person,video,bp_file\nanna,a.mp4,bp.csv\n", "t;SBP;DBP\n1;120;80\n2;;\n3;130;70\n20;140;90\n")
    np.testing.assert_array_equal(recording.pressure([2]), [[125, 75]])
    assert np.isnan(recording.pressure([0, 10, 21])).all()


def test_a_pressure_waveform_gives_its_peaks_and_troughs(read):
    lines = "".join(f"{t:.2f},{100 + 25 * np.sin(2 * np.pi * t):.2f}\n" for t in np.arange(0, 6, 0.05))
    (recording,) = read("person,video,bp_file\nanna,a.mp4,bp.csv\n", f"t,pressure\n{lines}")
    np.testing.assert_array_equal(recording.pressure([3, 6]), [[125, 75], [np.nan, np.nan]])


def test_swapped_continuous_readings_name_both_lines(read):
    with pytest.raises(TableError, match=r"manifest.csv, line 2: .*bp.csv, line 3: .*swapped"):
        read("person,video,bp_file\nanna,a.mp4,bp.csv\n", "t,sbp,dbp\n1,120,80\n2,80,120\n")


def test_a_monitors_odd_artefact_is_dropped(read):
    lines = "".join(f"{t},0,0\n" if t == 5 else f"{t},120,80\n" for t in range(20))
    (recording,) = read("person,video,bp_file\nanna,a.mp4,bp.csv\n", f"t,sbp,dbp\n{lines}")
    np.testing.assert_array_equal(recording.pressure([5]), [[120, 80]])


def test_one_person_typed_in_two_ways_stays_one_person(read):
    first, second = read("person,video,sbp,dbp\nJos\u00e9 Paz,a.mp4,120,80\nJOSE\u0301 \u00a0paz,b c.mp4,121,79\n")
    assert first.person == second.person


def test_facts_are_read_for_training_and_dates_for_a_profile(read):
    text = "Person;Video;SBP;DBP;Age;Gender;Height (cm);Date\nanna;a.mp4;120;80;{};F;170,5;{}\n"
    assert read(text.format(41, "3 May"))[0].facts == (41, "female", 170.5, None)
    assert str(read(text.format(300, "2026-05-03 08:15"), dated=True)[0].date) == "2026-05-03"
    with pytest.raises(TableError, match="line 2: age: should be 0 to 120"):
        read(text.format(300, ""))
    for date, cause in (("03/05/2026", "YYYY-MM-DD"), ("2999-01-01", "future")):
        with pytest.raises(TableError, match=f"line 2: .*{cause}"):
            read(text.format(41, date), dated=True)


def test_a_stretch_has_its_mean_pressure_unless_most_of_it_has_none(read):
    (recording,) = read("person,video,bp_file\nanna,a.mp4,bp.csv\n", "t,sbp,dbp\n0,120,80\n4,140,80\n")
    np.testing.assert_allclose(recording.mean_pressure(0, 4), [130, 80])
    assert np.isnan(recording.mean_pressure(2, 20)).all()
