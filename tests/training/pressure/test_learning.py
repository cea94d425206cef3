import numpy as np
import pytest
import torch

from rppg_engine.engine import RunError
from rppg_engine.nodes.pressure import bundle, wording
from rppg_engine.training.pressure import camera, contact, controls, evaluation, rendering
from rppg_engine.training.pressure.checkpoints import Checkpoints
from rppg_engine.training.pressure.encoder import Encoder
from rppg_engine.training.pressure.evaluation import FULL, IN_GRAPH, MATCHED, MEAN, Study
from rppg_engine.training.pressure.export import export
from rppg_engine.training.pressure.model import Model
from rppg_engine.training.pressure.regressor import Recipe
from support.needs import lacking

TABLE = np.load(bundle.SHIPPED / bundle.EMBEDDINGS)
torch.set_num_threads(1)


@pytest.fixture(scope="module")
def shaped():
    times = np.arange(252) / contact.RATE_HZ
    sitters = rendering.shaped_sitters(40, seed=0)
    subjects = [contact.Subject(each.name, each.pressure, 30, [each.pulse(times)]) for each in sitters]
    return camera.contact_dataset(subjects, 60, seed=0)


def test_ppg_bp_beats_the_mean_on_unseen_people(data, tmp_path):
    dataset = camera.contact_dataset(contact.read_ppg_bp(data / "ppg-bp"), 60, seed=0)
    report = Study(dataset, {MATCHED: TABLE}, Recipe(), [0], 4, False).run(Checkpoints(tmp_path), iter)
    rows = report["accuracy"]["contact PPG at 30 Hz"]
    assert rows[MEAN]["mae"] == pytest.approx([16.3, 8.8], abs=0.2)
    assert 12 < rows[FULL]["mae"][0] <= 14.0  # far better would be leakage
    assert rows[FULL]["mae"][1] < rows[MEAN]["mae"][1] - 0.3
    assert min(rows[FULL]["coverage"]) > 0.85
    for rows in report["other_sensors"].values():
        assert max(rows[IN_GRAPH]["difference"]) < 0.5
        assert min(rows[IN_GRAPH]["coverage"]) > 0.9


def test_ablations_run_and_shuffled_labels_score_like_the_mean(shaped, tmp_path):
    rng = np.random.default_rng(0)
    tables = {MATCHED: TABLE} | {name: rng.permutation(TABLE) for name in controls.wordings()}
    study, checkpoints = Study(shaped, tables, Recipe(steps=60), [0], 2, True), Checkpoints(tmp_path)
    report = study.run(checkpoints, iter)
    assert report["accuracy"]["under camera noise"][FULL]["difference_ci"][0][1] < -2
    ablations = report["ablations"]
    assert np.abs(ablations[evaluation.SHUFFLED][FULL]["difference"]).max() < 1
    assert ablations[evaluation.RETRAINED]["prompts alone, no signal"]["difference"][0] > 2
    swapped = [tuple(row["mae"]) for row in ablations[evaluation.SWAPPED].values()]
    assert len(set(swapped)) == 8

    next((tmp_path / "checkpoints").iterdir()).unlink()
    assert study.run(checkpoints, iter) == report
    assert checkpoints.reused == 13


def test_a_member_never_learns_from_the_people_it_leaves_out(shaped):
    train = shaped.train[np.arange(len(shaped.train))]
    before = Model(train, TABLE, Recipe(steps=10), 0).regressor
    rows = np.flatnonzero(np.isin(train.person, before.held_out[0]))
    train.pressure[rows] = train.pressure[rows[::-1]]
    after = Model(train, TABLE, Recipe(steps=10), 0).regressor
    change = np.abs(after.predict_held_out(train) - before.predict_held_out(train))
    assert change[rows].max() < 0.01 < 0.1 < change.max()


@pytest.mark.gpu
def test_training_on_cuda_learns_and_exports(shaped):
    if not torch.cuda.is_available():
        pytest.skip("torch finds no CUDA device")
    model = Model(shaped.train, TABLE, Recipe(device="cuda"), 0)
    assert min(model.calibration.gain) > 0.5
    assert export(model.regressor, shaped.train)[2] < 0.01


def test_the_stored_table_equals_the_live_encoder():
    try:
        encoder = Encoder(bundle.describe(None).encoder)
    except RunError as error:
        lacking(str(error))
    numbers = np.arange(0, wording.PROMPT_COUNT, 7)  # every level of every field, in other batches than when stored
    np.testing.assert_allclose(encoder.embed([*map(wording.prompt, numbers)]), TABLE[numbers], atol=2e-3)
