from rppg_engine.nodes.video.live.admission import Admission


def test_the_machine_is_short_only_while_most_cameras_are_late():
    admission = Admission()
    for late, short in (("a", False), ("ab", True), ("", False)):
        for camera in "abc":
            admission.admits(camera, camera in late, 0.0)
        assert admission.short is short


def play(admission, start, seconds, is_late, cameras=6):
    """Who is admitted at each of 30 packets a second. `is_late(camera, admitted)` stands for the machine."""
    history = [set(range(cameras))]
    for step in range(30 * seconds):
        now, inside = start + step / 30, history[-1]
        history.append({each for each in range(cameras) if admission.admits(each, is_late(each, inside), now)})
    return history[1:]


def test_the_cameras_that_fit_are_never_broken_off_and_all_return_when_the_load_goes():
    admission = Admission()
    history = play(admission, 0, 120, lambda _, inside: len(inside) > 3)
    assert all({0, 1, 2} <= inside for inside in history)
    assert sum(len(inside) > 3 for inside in history[900:]) / len(history[900:]) < 0.06
    assert len(play(admission, 120, 40, lambda *_: False)[-1]) == 6


def test_one_slow_camera_costs_no_other_its_place():
    assert all(len(inside) == 2 for inside in play(Admission(), 0, 10, lambda camera, _: camera == 0, cameras=2))


def test_the_last_camera_is_kept_however_late():
    assert play(Admission(), 0, 10, lambda *_: True)[-1] == {0}
