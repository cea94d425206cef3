from dataclasses import replace

import numpy as np
import pytest
import torch

from rppg_engine.engine import RunError
from rppg_engine.nodes.pressure import bundle, wording
from rppg_engine.nodes.pressure.person import NOBODY
from rppg_engine.training.pressure import camera, contact, controls, evaluation, noise, rendering, segments
from rppg_engine.training.pressure.checkpoints import Checkpoints
from rppg_engine.training.pressure.encoder import Encoder
from rppg_engine.training.pressure.evaluation import FULL, MATCHED, Study
from rppg_engine.training.pressure.export import export
from rppg_engine.training.pressure.model import Model
from rppg_engine.training.pressure.regressor import Recipe
from support.needs import lacking

TABLE = np.load(bundle.SHIPPED / bundle.EMBEDDINGS)
torch.set_num_threads(1)


@pytest.fixture(scope="module")
def shaped():
    """Four sensors, each with a delay between harmonics and a mean pressure of its own. The last is only checked on."""
    times, sources = np.arange(252) / segments.RATE_HZ, []
    for number in range(4):
        subjects = []
        for each in rendering.shaped_sitters(14, seed=number):
            piece = segments.looped(each.pulse(times), (each.pressure[0] + 4 * number - 15, each.pressure[1]))
            turned = piece._replace(beat=piece.beat * np.exp(0.1j * number * np.arange(10) ** 2))
            subjects.append(contact.Subject(each.name, NOBODY, [turned]))
        sources.append(contact.Source(f"sensor {number}", "", subjects))
    return camera.contact_dataset(sources[:3], sources[3:], noise.white_noise(), 60, 20, seed=0, draws=16)


def study(dataset, steps, tables=None, **recipe):
    recipe = Recipe(with_phase=False, steps=steps, **recipe)
    return Study(dataset, {MATCHED: TABLE} | (tables or {}), recipe, [0], 10, bool(tables))


def test_the_shipped_weights_help_on_cali56_which_they_never_saw(data):
    source, shipped, network = contact.read_source(data / "cali56"), bundle.describe(None), bundle.Network.load(None)
    first = source._replace(subjects=[each._replace(segments=each.segments[:1]) for each in source.subjects])
    clean = camera.contact_dataset([first], [], noise.white_noise(), 60, 10, seed=0, draws=1).tests[camera.CLEAN]
    numbers = wording.prompt_numbers(clean.descriptors, shipped.thresholds, 0)
    shift = shipped.calibration.alone.at(1.0)[0] * clean.pool(network.deviations(clean.signals, numbers))
    missed = clean.pool(clean.pressure) - shipped.calibration.population
    assert shift[:, 0].std() > 1
    assert np.all(np.abs(missed - shift).mean(axis=0) < np.abs(missed).mean(axis=0) + np.array([0, 0.5]))


def test_shape_is_learnt_across_sensors_and_the_controls_say_so(shaped, tmp_path):
    rng, checkpoints = np.random.default_rng(0), Checkpoints(tmp_path)
    whole = study(shaped, 40, {name: rng.permutation(TABLE) for name in controls.wordings()})
    report = whole.run(checkpoints, iter)
    assert report["accuracy"][camera.NOISY][FULL]["difference_ci"][0][1] < -2
    ablations = report["ablations"]
    assert np.abs(ablations[evaluation.SHUFFLED][FULL]["difference"]).max() < 1
    assert ablations[evaluation.RETRAINED]["prompts alone, no signal"]["difference"][0] > 2
    assert len({tuple(row["mae"]) for row in ablations[evaluation.SWAPPED].values()}) == 8

    next((tmp_path / "checkpoints").glob("*.npz")).unlink()
    assert whole.run(checkpoints, iter) == report
    assert checkpoints.reused == 20

    whole.check(Model(whole.fit(shaped.train, 0), shaped.train, shaped), report)
    rows = report["sources"][f"nothing known, {camera.CLEAN}"]
    assert [*rows] == [*shaped.sources]
    assert max(row["difference"][0] for row in rows.values()) < -2


def test_nothing_that_is_scored_on_a_source_has_seen_its_pressures(shaped):
    def estimates(dataset):
        return study(dataset, 10)._fold(FULL, 0, 0)[f"accuracy|{camera.NOISY}|{FULL}"][:, 3:]

    def spoilt(examples):
        return replace(
            examples, pressure=np.where(examples.source[:, None] == 0, 300 - examples.pressure, examples.pressure)
        )

    other = replace(shaped, train=spoilt(shaped.train), tests={name: spoilt(e) for name, e in shaped.tests.items()})
    np.testing.assert_array_equal(estimates(shaped), estimates(other))


def test_a_member_never_learns_from_the_source_it_leaves_out(shaped):
    train = shaped.train[np.arange(len(shaped.train))]
    before, rows = study(shaped, 10).fit(train, 0), np.flatnonzero(train.source == 0)
    train.pressure[rows] = train.pressure[rows[::-1]]
    change = np.abs(study(shaped, 10).fit(train, 0).predict_held_out(train) - before.predict_held_out(train))
    assert change[rows].max() < 0.01 < 0.1 < change.max()


def test_tracking_is_learnt_where_the_pulse_follows_a_persons_pressure():
    times, sitters = np.arange(252) / segments.RATE_HZ, rendering.shaped_sitters(36, seed=0)
    pieces = [segments.looped(each.pulse(times), each.pressure) for each in sitters]
    source = contact.Source("", "", [contact.Subject("", NOBODY, pieces[n::12]) for n in range(12)])
    dataset = camera.contact_dataset([source], [], noise.white_noise(), 60, 10, seed=0, draws=24)
    calibration = Model(study(dataset, 60).fit(dataset.train, 0), dataset.train, dataset).calibration
    assert calibration.tracking.at(1.0)[0][0] > 0.6
    assert calibration.beside_age.at(1.0)[0].max() == 0


@pytest.mark.gpu
def test_training_on_cuda_learns_and_exports(shaped):
    if not torch.cuda.is_available():
        pytest.skip("torch finds no CUDA device")
    regressor = study(shaped, 100, device="cuda").fit(shaped.train, 0)
    assert Model(regressor, shaped.train, shaped).calibration.alone.at(1.0)[0][0] > 0.5
    assert export(regressor, shaped.train)[2] < 0.01


def test_the_stored_table_equals_the_live_encoder():
    try:
        encoder = Encoder(bundle.describe(None).encoder)
    except RunError as error:
        lacking(str(error))
    numbers = np.arange(0, wording.PROMPT_COUNT, 7)  # every level of every field, in other batches than when stored
    np.testing.assert_allclose(encoder.embed([*map(wording.prompt, numbers)]), TABLE[numbers], atol=2e-3)
