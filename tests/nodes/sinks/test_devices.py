from rppg_engine.nodes.sinks.devices import Devices


def row(face, status="ok", zone=None, **fields):
    bpm = 60.0 + face if status == "ok" else None
    return {"source": "ward", "face": face, "status": status, "hr_bpm": bpm, "zone": zone} | fields


def test_a_picture_on_the_wall_never_stands_for_the_source():
    devices, poster = Devices(), row(0, "low_quality")
    assert devices.states([poster, row(1)], 10)[None]["hr_bpm"] == 61
    assert devices.states([poster, row(1, "motion")], 100)[None]["status"] == "motion"


def test_the_state_stays_with_one_person_until_they_have_long_had_no_pulse_or_have_left():
    devices = Devices()
    moments = [
        (0, [row(0, "warming_up"), row(1)], 1),
        (1, [row(0), row(1)], 1),
        (9, [row(0), row(1, "motion")], 1),
        (30, [row(0), row(1, "motion")], 0),
        (31, [row(0), row(1)], 0),
        (32, [row(1)], 1),
    ]
    assert [devices.states(rows, time)[None]["face"] for time, rows, _ in moments] == [face for *_, face in moments]


def test_an_empty_zone_shows_nobody_elses_reading():
    devices = Devices()
    states = devices.states([row(0, zone="bed"), row(1, zone="chair")], 0)
    assert {zone: state["hr_bpm"] for zone, state in states.items()} == {None: 60, "bed": 60, "chair": 61}
    empty = devices.states([row(1, zone="chair")], 1)["bed"]
    assert (empty["status"], empty["face"], empty["hr_bpm"], empty["zone"]) == ("no_face", None, None, "bed")
    assert {state["status"] for state in devices.states([row(None, "disconnected")], 2).values()} == {"disconnected"}


def test_only_the_first_label_counts():
    assert Devices().states([row(0, "low_quality", label="green"), row(0, label="pos")], 0)[None]["label"] == "green"
