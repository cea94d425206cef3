from rppg_engine.training.datasets.portraits import people
from rppg_engine.training.datasets.suite import CONDITIONS, plan_suite


def test_nobody_changes_sides_when_the_folder_changes(tmp_path):
    for name in ("001-a.jpg", "001-b.JPG", "005.png", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "people.csv").write_text("face_id;face_age\n1;24\n")
    found = [(person.id, len(person.portraits), person.labels, person.split) for person in people(tmp_path)]
    assert found == [("001", 2, {"age": "24"}, "tuning"), ("005", 1, {}, "held-out")]


def test_the_held_out_suite_covers_people_and_rates(data):
    held_out = people(data / "faces", "held-out")
    assert (len(held_out), len(people(data / "faces", "tuning"))) == (27, 50)
    assert sum(person.labels["eth"] == "black" for person in held_out) >= 4
    entries = plan_suite(held_out)
    for condition in CONDITIONS:
        rates = sorted(entry.scene.subjects[0].pulse.bpm for entry in entries if entry.condition == condition)
        assert (len(rates), rates[0], rates[-1]) == (27, 42, 180)
    assert sum(entry.scene.subjects[0].pulse is None for entry in entries) == 27
