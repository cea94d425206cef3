"""The node on rendered people, read through the renderer's own masks."""

from dataclasses import replace

import numpy as np
import pytest

from rppg_engine.engine import Keyed, RunError, Skip, Tick, UsageError
from rppg_engine.nodes.pulse.extractors import METHODS
from rppg_engine.nodes.relight import optical, steadying, targets
from rppg_engine.nodes.relight.node import Relight
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.scene import Step
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import to_rgb
from rppg_engine.tools.evaluation import relight_measures as measures
from support.released import RELEASED
from support.relighting import OWN, TIMES, colour, footage, green, relit, relit_at_120, remnant, sine


@pytest.mark.parametrize("extractor", METHODS)
def test_every_extractor_reads_the_target(extractor):
    rates = measures.window_rates(colour(relit_at_120(), footage()[2]), METHODS[extractor])
    assert np.abs(rates - 120).mean() <= 1


def test_the_old_pulse_is_gone_from_face_and_neck():
    frames, faces, skin = footage()
    below_chin = np.arange(192)[:, None] > faces[0][0].landmarks[152, 1]
    face, neck = (remnant(frames, relit_at_120(), skin & part) for part in (~below_chin, below_chin))
    assert face.down_db >= 20
    assert face.correlation <= 0.3
    assert neck.down_db >= 15


@pytest.mark.parametrize("part", [slice(0, 45), slice(-45, None)], ids=["first", "last"])
def test_the_old_pulse_is_gone_from_the_first_and_last_seconds(part):
    frames, _, skin = footage()
    columns = np.vander(TIMES[part], 2)
    columns = np.column_stack([OWN(TIMES[part]), sine(120)[part], columns])
    before, after = (np.linalg.lstsq(columns, green(video, skin)[part])[0][0] for video in (frames, relit_at_120()))
    assert abs(after) < before / 6


def test_a_moving_head_in_blue_light_against_its_twin_without_a_pulse(monkeypatch):
    # Motion hides a remnant from a single clip, but it is the same in both twins and drops out of their difference.
    monkeypatch.setattr(optical, "_COVER_SHARES", (0, 0, 0))
    monkeypatch.setattr(steadying, "_COVER_SHARE", 0)
    settings = {"motion": 1, "steps": (Step(0, (0.6, 0.8, 1.1)),)}
    (frames, faces, skin), (twin, _, _) = footage(**settings), footage(None, **settings)
    before = green(frames, skin) - green(twin, skin)
    after = green(relit(frames, faces, bpm=0), skin) - green(relit(twin, faces, bpm=0), skin)
    assert measures.remnant(before, after, measures.in_band(OWN(TIMES)), sine(120)).down_db >= 20


def test_the_target_is_on_skin_only_and_the_timing_is_untouched():
    frames, _, skin = footage()
    corner = np.zeros_like(skin)
    corner[:60, -20:] = True
    on_skin, beside = (measures.amplitude(green(relit_at_120(), part), sine(120)) for part in (skin, corner))
    assert on_skin == pytest.approx(0.005, rel=0.1)
    assert beside < 0.0001
    assert [frame.time for frame in relit_at_120()] == [frame.time for frame in frames]


def test_a_late_and_slipping_tracker_lets_nothing_through():
    frames, faces, skin = footage()
    gone = [*range(30), *range(90, 150)]
    slipping = [Keyed({} if index in gone else {index // 120: face[0]}) for index, face in enumerate(faces)]
    slipping[200] = Skip("overloaded")
    after = relit(frames, slipping, bpm=120)
    assert remnant(frames, after, skin).down_db >= 20
    assert np.corrcoef(measures.in_band(green(after, skin)), sine(120))[0, 1] > 0.9


def test_a_face_that_is_never_found_loses_its_pulse_and_is_reported(caplog):
    frames, _, skin = footage()
    assert remnant(frames, relit(frames, [Keyed()] * len(frames)), skin).down_db >= 20
    assert caplog.text.count("no face at 0.0 s") == 1


def test_a_picture_that_never_changes_is_left_alone():
    still = [replace(footage()[0][0], time=time) for time in TIMES[:70]]
    assert all(np.array_equal(to_rgb(frame), to_rgb(still[0])) for frame in relit(still, [Keyed()] * 70))


def test_lost_frames_and_uneven_times():
    frames, faces, skin = footage(loss=0.25, jitter=0.3)
    after = relit(frames, faces, bpm=120)
    assert remnant(frames, after, skin).down_db >= 20
    assert measures.peak_bpm(green(after, skin)) == pytest.approx(120, abs=1)


@pytest.mark.parametrize("followed", [2, 1])
def test_two_people_whether_or_not_the_tracker_follows_both(followed):
    pulses = OWN, Rhythm(92)
    frames, faces, skin = footage(*pulses)
    after = relit(frames, [Keyed(list(face.items())[:followed]) for face in faces], bpm=120)
    left = np.arange(384) < 192
    for own, side in zip(pulses, (left, ~left), strict=True):
        assert remnant(frames, after, skin & side, own).down_db >= 20


def test_no_pulse():
    frames, faces, skin = footage()
    before, after = (measures.in_band(green(video, skin)) for video in (frames, relit(frames, faces, bpm=0)))
    assert after.std() < before.std() / 3


def test_a_multiple_of_the_own_rate():
    frames, faces, skin = footage()
    assert measures.peak_bpm(green(relit(frames, faces, factor=1.5), skin)) == pytest.approx(105, abs=2)


def test_a_short_waveform_repeats(tmp_path):
    frames, faces, skin = footage()
    pulse, times = Rhythm(90), np.linspace(0, 4, 201)
    (tmp_path / "w.csv").write_text("t,ppg\n" + "".join(f"{t},{500 + 40 * pulse(t)}\n" for t in times))
    after = relit(frames, faces, waveform=tmp_path / "w.csv")
    assert np.corrcoef(measures.in_band(green(after, skin)), pulse(TIMES))[0, 1] > 0.95


def test_the_default_is_the_wandering_rate(monkeypatch):
    frames, faces, skin = footage()
    drawn, wandering = [], targets.wandering
    monkeypatch.setattr(targets, "wandering", lambda random: drawn.append(wandering(random)) or drawn[-1])
    after = measures.in_band(green(relit(frames, faces), skin))
    [target] = drawn
    assert np.corrcoef(after, measures.in_band(np.array([target(time) for time in TIMES])))[0, 1] > 0.97


def test_frames_wait_for_the_delay_and_no_longer_when_the_camera_falls_silent():
    frames, faces, _ = footage()
    node = Relight(bpm=100)
    node.open()
    counts = [len(list(node.process(frames[index], faces[index], Tick(time=index / 30)))) for index in range(70)]
    assert counts == [0] * 60 + [1] * 10
    assert len(list(node.process(Skip("disconnected"), Skip("disconnected"), Tick(time=4.4)))) == 60


@pytest.mark.parametrize("size", [(1, 1), (3, 70), (37, 33), (401, 640)])
@pytest.mark.parametrize("count", [1, 5])
def test_tiny_odd_and_short_input(size, count):
    pictures = np.random.default_rng(0).integers(0, 256, (count, *size, 3), np.uint8)
    frames = [replace(Frame.from_rgb(picture), time=index / 30) for index, picture in enumerate(pictures)]
    assert [frame.size for frame in relit(frames, [Keyed()] * count)] == [size[::-1]] * count


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"bpm": 80, "factor": 2}, "give one"), ({"bpm": 5}, "0 for no pulse"), ({"weights": "w.npz"}, "neural")],
)
def test_conflicting_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        Relight(**parameters)


@pytest.mark.parametrize(
    ("rows", "message"),
    [("0,1 0.01,2 0.02,0", "at least 1 s"), ("0,1 20,2 40,0", "t in seconds"), ("0,1 0.1,1", "w.csv: the PPG is flat")],
    ids=["short", "milliseconds", "flat"],
)
def test_a_waveform_that_holds_no_pulse(tmp_path, rows, message):
    (tmp_path / "w.csv").write_text("\n".join(["t,ppg", *rows.split()]))
    with pytest.raises(UsageError, match=message):
        Relight(waveform=tmp_path / "w.csv").open()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_shipped_network_writes_the_target_and_the_old_pulse_is_gone(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    frames, faces, skin = footage()
    after = relit(frames, faces, bpm=120, method="neural", device=device)
    rgb = colour(after, skin)
    assert max(np.abs(measures.window_rates(rgb, read) - 120).mean() for read in METHODS.values()) < 2
    assert remnant(frames, after, skin).down_db >= 20


def test_a_file_that_holds_no_weights(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "w.npz").write_text("hello")
    with pytest.raises(RunError, match="not weights"):
        Relight(method="neural", weights=tmp_path / "w.npz").open()


@pytest.mark.parametrize(
    ("name", "factor", "message"), [("side", 10**4, "not weights"), ("recon_net.1.bias", np.nan, "not finite")]
)
def test_damaged_weights(tmp_path, name, factor, message):
    pytest.importorskip("torch")
    with np.load(RELEASED / "relighter.npz") as file:
        np.savez(tmp_path / "w.npz", **{**file, name: file[name] * factor})
    with pytest.raises(RunError, match=message):
        Relight(method="neural", weights=tmp_path / "w.npz").open()


def test_weights_of_the_first_release_give_what_they_gave():
    torch = pytest.importorskip("torch")
    from rppg_engine.nodes.relight import neural

    model = neural.load(RELEASED / "relighter.npz", "cpu")
    features, appearance = model.encoder(torch.linspace(0, 1, 3 * 32 * 32).reshape(1, 3, 32, 32))
    assert model.ppg_net(features).item() == pytest.approx(14.78028, abs=1e-3)
    drawn = model.draw(appearance, torch.ones(1)).mean(dim=(0, 2, 3))
    assert drawn.tolist() == pytest.approx([0.512570, 0.512372, 0.512611], abs=1e-5)


def test_the_networks_take_frames_in_batches(monkeypatch):
    pytest.importorskip("torch")
    from rppg_engine.nodes.relight.network import RePPG

    sizes, pulse_of_one = [], RePPG.pulse_of_one
    monkeypatch.setattr(RePPG, "pulse_of_one", lambda *given: sizes.append(len(given[1])) or pulse_of_one(*given))
    frames, faces, _ = footage()
    assert len(relit(frames[:40], faces[:40], method="neural", weights=RELEASED / "relighter.npz")) == 40
    assert sizes == [1, 32, 8]
