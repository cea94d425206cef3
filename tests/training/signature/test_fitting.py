import numpy as np

from rppg_engine.nodes.face.signature import likeness
from rppg_engine.training.datasets.portraits import people
from rppg_engine.training.signature.examples import Descriptions, of_portrait
from rppg_engine.training.signature.fitting import cross_validate


def test_the_fit_damps_what_varies_within_people_whom_it_has_not_seen():
    random = np.random.default_rng(0)
    lights = 5 * random.normal(size=(3, 40))

    def recording(person, looks):
        plain, *varied = (looks + random.normal(size=(30, 3)) @ lights + random.normal(0, 0.2, (30, 40))).astype("f4")
        return Descriptions(person, plain[None], np.array(varied))

    recordings = [recording(str(name), looks) for name, looks in enumerate(random.normal(size=(20, 40))) for _ in "ab"]
    unfitted = [
        likeness(one.plain[0], other.plain[0]) for one, other in zip(recordings[::2], recordings[1::2], strict=True)
    ]
    own, strangers = cross_validate(recordings)
    assert min(unfitted) < 0
    assert np.percentile([*own.values()], 20) > np.percentile(strangers, 90)


def test_a_portrait_gives_finite_descriptions_that_vary(data):
    person = people(data / "faces", "tuning")[0]
    (recording,) = of_portrait(person.id, person.portraits[0], np.random.default_rng(0))
    assert np.isfinite(recording.varied).all()
    assert recording.varied.std(axis=0).mean() > recording.plain.std(axis=0).mean() > 0
