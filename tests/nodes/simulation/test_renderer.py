import json

import av
import numpy as np
import pytest

from rppg_engine.engine import UsageError
from rppg_engine.nodes.face.stills import find_landmarks
from rppg_engine.nodes.pulse.recorded import Recording
from rppg_engine.nodes.simulation import optics
from rppg_engine.nodes.simulation.clip import CODECS, truth_path, write_clip, write_video
from rppg_engine.nodes.simulation.portrait import load_portrait
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.renderer import Renderer
from rppg_engine.nodes.simulation.scene import Step, Subject
from support.clips import scene


def skin_colours(renderer, region=np.s_[:, :]):
    skin = renderer.skin(0)[region] > 0.8
    return np.array([rgb[region][skin].mean(axis=0) for _, rgb in renderer.frames()])


def strongest_bpm(trace):
    return 60 * np.fft.rfftfreq(3600, 1 / 30)[np.abs(np.fft.rfft(trace - trace.mean(), 3600)).argmax()]


def test_a_pulse_below_one_step_survives_and_darkens_green_most():
    still = scene(72, seconds=5, motion=0)
    colours, volume = skin_colours(Renderer(still)), Rhythm(72)(still.times())
    red, green, blue = volume @ (colours / colours.mean(axis=0) - 1) / len(volume)
    assert np.ptp(colours[:, 1]) < 1
    assert green < blue < 0
    assert green < red < 0
    assert np.corrcoef(volume, colours[:, 1])[0, 1] < -0.95


def test_the_pulse_stays_on_the_skin():
    with_pulse, without = (Renderer(scene(pulse, strength=0.05, motion=1)) for pulse in (72, None))
    changed = (with_pulse.frame(3.5) != without.frame(3.5)).any(axis=-1)
    skin = with_pulse.skin(3.5)
    assert changed[skin > 0.8].mean() > 0.9
    assert not changed[skin == 0].any()


def test_dark_skin_weakens_the_pulse():
    dark, light = (
        optics.pulse_colour(np.array(rgb), np.random.default_rng(0)) for rgb in ([80, 55, 45], [210, 170, 150])
    )
    assert (dark < 0.8 * light).all()


@pytest.mark.parametrize("person", ["019", "082"])
def test_the_neck_is_skin_and_the_wall_is_not(data, person):
    portrait = load_portrait(data / "faces" / f"{person}-neutral.jpg")
    x, y = np.rint(portrait.landmarks[152] + (0, 0.25 * portrait.face_width)).astype(int)
    assert portrait.skin[y - 10 : y + 10, x - 10 : x + 10].mean() > 0.9
    assert portrait.skin[:, :100].max() == 0


def test_the_noise_bank_leaves_no_rhythm():
    renderer = Renderer(scene(subjects=(), size=(32, 32), seconds=100, noise=3))
    patch = np.array([rgb[..., 1].mean() for _, rgb in renderer.frames()])
    power = np.abs(np.fft.rfft(patch - patch.mean())) ** 2
    assert patch.std() == pytest.approx(3 / 32, rel=0.15)
    assert power.max() < 15 * power.mean()


def test_people_side_by_side_have_their_own_rates():
    renderer = Renderer(scene(subjects=(Subject(None, Rhythm(60)), Subject(None, Rhythm(110))), seconds=6, motion=0))
    rates = [strongest_bpm(skin_colours(renderer, half)[:, 1]) for half in (np.s_[:, :128], np.s_[:, 128:])]
    assert rates == pytest.approx([60, 110], abs=1.5)


def test_light_and_camera():
    settings = {"light": 0.5, "flicker": 0.1, "flicker_hz": 1, "steps": (Step(1, (1.2, 1, 0.8)),), "noise": 0}
    renderer = Renderer(scene(subjects=(), **settings))
    assert [renderer.frame(t)[0, 0].tolist() for t in (0, 0.75, 1)] == [[85] * 3, [76] * 3, [102, 85, 68]]
    assert not np.ptp(Renderer(scene(grey=True)).frame(0), axis=-1).any()


def test_the_face_has_its_size_and_moves():
    renderer = Renderer(scene(face_width=70, motion=1))
    faces = np.array([find_landmarks(renderer.frame(t))[0] for t in range(0, 12, 2)])
    assert np.median(faces[:, 454, 0] - faces[:, 234, 0]) == pytest.approx(70, rel=0.1)
    assert faces[:, 4, 0].std() > 2


def test_the_seed_fixes_the_bytes(tmp_path):
    paths = [write_clip(tmp_path / f"{i}.mkv", scene(seconds=0.3, seed=seed)) for i, seed in enumerate((1, 1, 2))]
    first, again, other = (path.read_bytes() for path in paths)
    assert first == again != other


@pytest.mark.parametrize("codec", CODECS)
def test_codecs_keep_times_and_colours(tmp_path, codec):
    uneven = scene(seconds=1, loss=0.3, jitter=0.3)
    path = write_clip(tmp_path / "a:é b.mkv", uneven, codec, 18)
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    assert len(frames) < 28
    assert [frame.time for frame in frames] == pytest.approx(uneven.times(), abs=1e-3)
    colour = frames[0].to_ndarray(format="rgb24").mean(axis=(0, 1))
    assert colour == pytest.approx(Renderer(uneven).frame(0).mean(axis=(0, 1)), abs=2.5)
    assert json.loads(truth_path(path).read_text())["subjects"][0]["beats"][-1] == 1.2


def test_a_broken_run_leaves_no_file(tmp_path):
    def frames():
        yield from Renderer(scene(subjects=(), seconds=1)).frames()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / "a.mp4", frames())
    assert not list(tmp_path.iterdir())


def test_pulses_have_unit_rms_and_their_rate():
    times = np.arange(6000) / 100
    sweep = Rhythm(60, bpm_per_second=1, harmonics=(1, 1.2), variability=0.03)
    recorded = Recording(times + 5, 500 + 3 * times + 20 * np.sin(2 * np.pi * 1.2 * times))
    assert [sweep(times).std(), recorded(times).std()] == pytest.approx([1, 1], abs=0.02)
    assert sweep.beats(60) == pytest.approx(90, abs=0.1)
    assert np.corrcoef(recorded(times), np.sin(2 * np.pi * 1.2 * times))[0, 1] > 0.99
    with pytest.raises(UsageError, match="the PPG lasts"):
        scene(recorded, seconds=61)
