"""What a window shows at each rate that a heart can have.

A lamp, a nod or a codec makes as clean a line in the spectrum as a heart does. So beside the pulse's own spectrum
stand its colour, the agreement between patches, and the same rate in the light, the head's motion and the coding.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.regions import averaging_matrix, even_bands
from rppg_engine.nodes.pulse import changes
from rppg_engine.nodes.pulse.changes import DARKNESS, REDNESS, UNIT
from rppg_engine.nodes.pulse.spectrum import BPM_RANGE, RATE_STEP, RATES, fourier_basis
from rppg_engine.nodes.signal.arrays import Floats, constant, mean, transform
from rppg_engine.nodes.signal.payloads import Window

Lines = NDArray[np.complex64]

BY_RATE, OVERALL = 67, 16
_GROUPS_ACROSS = 4
_SURROUNDINGS_BPM = 25.0
_JUMP = 5.0  # a step is cut to this many times the mean step
_CLEAR_LINE = math.log(12)  # over its surroundings
_FAINT = np.float32(1e-5)  # a power, in thousandths squared, below any camera's noise


def describe(
    traces: Floats, shares: Floats, views: Floats | None, window: Window, fused_already: bool
) -> tuple[Floats, Floats]:
    """Features (windows, rates, BY_RATE + 1) and (windows, OVERALL), from the fields of a `Pulse`, stacked, and
    the windows stacked. The pulse's unit does not matter. The last feature, `_left_over`, is not for the net.
    """
    rate_hz, samples = window.rate_hz, traces.shape[-1]
    parts = traces * shares
    waveform = parts.sum(axis=1, keepdims=True)
    size = np.sqrt(mean(waveform * waveform)) + np.float32(1e-30)
    pulse, rows = _of_pulse(waveform / size, rate_hz)
    rows += _of_views(np.zeros((len(traces), 2, samples), np.float32) if views is None else views / size, rate_hz)
    groups = constant(traces, _groups, traces.shape[1])
    rows += _of_agreement(_lines(groups @ parts / size, rate_hz), groups @ mean(shares), pulse)

    skin = np.einsum(
        "bpn,bpcn->bcn", shares[..., 1:], changes.differences(window.rgb) / np.maximum(mean(window.rgb), 1e-3)
    )
    light, present = changes.light_steps(window)
    light_rows = [light[:, :, DARKNESS], light[:, :1, REDNESS], light[:, 1:, REDNESS].mean(axis=1, keepdims=True)]
    steps = np.concatenate([changes.on_axes(skin), *light_rows, changes.differences(window.motion) / UNIT], axis=1)
    limit = _JUMP * mean(np.abs(steps))
    lines = transform(np.clip(steps, -limit, limit), constant(steps, _basis_of_steps, samples, rate_hz)).view(
        np.complex64
    )
    power = _power(lines) + _FAINT
    noise = _surroundings(power)
    contrast = np.log(power / noise)
    rows += _of_skin(lines[:, :3], power[:, :3], noise[:, :3], pulse)
    rows += _of_light(lines, power, noise)
    coding = changes.coding_of(window)
    coding_power = _power(_lines(coding - mean(coding), rate_hz))
    rows += [
        contrast[:, :10],
        contrast[:, 10:].max(axis=1, keepdims=True),
        np.log(power[:, 10:].max(axis=1, keepdims=True) + 0.1) / 3,
        np.tanh(np.sqrt(coding_power) * 15),
        np.broadcast_to(np.log(RATES / 80, dtype=np.float32) * 2, pulse.shape),
        _left_over(power[:, REDNESS], contrast)[:, None],
    ]
    seen = (window.weight.sum(axis=1) > 0).mean(axis=-1)
    pace = np.log(np.clip(window.capture_hz, 3, 30) / 30)
    scalars = (
        seen,
        pace,
        math.log(samples / rate_hz / 10),
        float(fused_already),
        float(views is None),
        math.log(min(traces.shape[1], 64) / 64) / 3,
    )
    overall = [present[..., 0, 0], mean(coding)[..., 0], np.log(mean(power[:, :3])[..., 0] + 1e-3) / 3]
    overall += [np.broadcast_to(scalar, len(traces))[:, None] for scalar in scalars]
    by_rate = np.concatenate(rows, axis=1, dtype=np.float32)
    return by_rate.swapaxes(1, 2), np.concatenate(overall, axis=1, dtype=np.float32)


def _of_pulse(waveform: Floats, rate_hz: float) -> tuple[Lines, list[Floats]]:
    """The pulse's own lines (windows, 1, rates), and their height, steadiness and harmonics.

    `pooling` reads the first two rows: the log of each line's power over its surroundings, and over the mean.
    """
    basis = constant(waveform, _basis_of_pulse, waveform.shape[-1], rate_hz)
    lines = transform(waveform, basis).view(np.complex64).reshape(len(waveform), -1, len(RATES))
    power = _power(lines) + np.float32(1e-6)
    own, noise = power[:, :1], _surroundings(power[:, :1])
    tilted = own * (RATES / 80).astype(np.float32)
    halves, swept = power[:, 3:5] / (2 * noise), np.maximum(power[:, 5:9:2], power[:, 6:9:2]) / noise
    # A rate that wanders blurs the whole window's line, and still shows in each short part.
    parts = power[:, 9:] / mean(power[:, 9:])
    wandering = [parts.mean(axis=1, keepdims=True), np.sqrt(parts).mean(axis=1, keepdims=True) ** 2, parts[:, -1:]]
    heights = [own / noise, own / mean(own), tilted / mean(tilted), power[:, 1:3] / mean(own), swept]
    heights += [halves.min(axis=1, keepdims=True), halves[:, 1:], *wandering]
    # The phase of each harmonic against the first is the beat's shape, which tells one beat from two unequal ones.
    turn = lines[:, :1] / np.sqrt(own)
    shape = np.concatenate([turn * turn, turn * turn * turn], axis=1) * np.conj(lines[:, 1:3])
    shape *= own / (own + mean(own)) / np.sqrt(power[:, 1:3] + 0.3 * mean(own))
    rows = [np.log(np.concatenate(heights, axis=1) + 0.05), np.sqrt(own) * 3, shape.real * 2, shape.imag * 2]
    return lines[:, :1], rows


def _of_views(views: Floats, rate_hz: float) -> list[Floats]:
    """The height of the lines in darkness alone and in redness alone, and whether they are in phase."""
    lines = _lines(views, rate_hz)
    power = _power(lines) + np.float32(1e-12)
    noise = _surroundings(power)
    both = lines[:, :1] * np.conj(lines[:, 1:]) / np.sqrt(noise[:, :1] * noise[:, 1:])
    return [
        np.log(np.concatenate([power / noise, power / mean(power)], axis=1) + 0.05),
        np.arcsinh(both.real),
        np.arcsinh(np.abs(both.imag)),
    ]


def _of_agreement(groups: Lines, shares: Floats, pulse: Lines) -> list[Any]:
    """How far the parts of the face agree: all with the whole, left with right, and top with bottom."""
    power = _power(pulse)
    off = groups - shares * pulse
    scatter = _power(off).sum(axis=1, keepdims=True) + np.float32(1e-4)
    turned = (off * np.conj(pulse)).imag ** 2 / (power + np.float32(1e-6))
    square = groups.reshape(len(groups), 2, _GROUPS_ACROSS // 2, 2, _GROUPS_ACROSS // 2, -1).sum(axis=(2, 4))
    first, second = (np.stack([square[:, side].sum(1), square[:, :, side].sum(1)], axis=1) for side in (0, 1))
    both = (first * np.conj(second)).real * 2 / (_power(first) + _power(second) + np.float32(1e-6))
    ratios = np.concatenate([scatter, _surroundings(scatter), turned.sum(axis=1, keepdims=True) + 1e-4], axis=1)
    return [np.log(power / ratios + 0.1) / 2, both]


def _of_skin(lines: Lines, power: Floats, noise: Floats, pulse: Lines) -> list[Any]:
    """The skin's darkness, redness and warmth in phase with the pulse, and the colour that they make."""
    along = (lines * np.conj(pulse)).real / np.sqrt(_power(pulse) + np.float32(1e-6))
    hue = (lines[:, 1:] * np.conj(lines[:, :1])).real / (power[:, :1] + power[:, 1:] + noise[:, :1] + noise[:, 1:])
    return [np.arcsinh(along / np.sqrt(noise)), np.arcsinh(along * 4) / 2, np.log(noise[:, :2] + 1e-3) / 3, 3 * hue]


def _of_light(lines: Lines, power: Floats, noise: Floats) -> list[Floats]:
    """How much of the skin's change each reference has too: all of a lamp's, and little of a pulse."""
    skin = [DARKNESS] * changes.LIGHTS + [REDNESS] * 2
    share = (lines[:, 3:10] * np.conj(lines[:, skin])).real / (power[:, skin] + noise[:, skin])
    return [np.clip(share, -1, 2) * 2, np.clip(np.log(noise[:, 3:10] / power[:, skin]), -6, 3) / 3]


def _left_over(redness: Floats, contrast: Floats) -> Floats:
    """(windows, rates): 1 where a line may be only the second harmonic of a pulse that keeps step with a lamp or a nod.

    Its first harmonic is removed along with the disturbance, but still shows in the skin's own redness.
    """
    half = np.rint((np.maximum(RATES / 2, RATES[0]) - RATES[0]) / RATE_STEP).astype(np.intp)
    disturbed = (contrast[:, 3:].max(axis=1) > _CLEAR_LINE) & (contrast[:, REDNESS] > _CLEAR_LINE - 0.5)
    centres = disturbed[:, half] & (redness[:, half] > redness) & (2 * BPM_RANGE[0] <= RATES)
    near: Floats = transform(centres.astype(np.float32), constant(redness, _within_a_line))
    return np.minimum(near, 1) * (redness[:, half] > redness)


def _within_a_line() -> NDArray[np.float64]:
    return np.asarray(np.abs(np.subtract.outer(RATES, RATES)) <= 6, np.float64)


def _lines(traces: Floats, rate_hz: float) -> Lines:
    lines: Floats = transform(traces, constant(traces, _basis, traces.shape[-1], rate_hz))
    return lines.view(np.complex64)


def _power(lines: Lines) -> Floats:
    return np.asarray(lines.real**2 + lines.imag**2)


def _surroundings(power: Floats) -> Floats:
    return np.asarray(transform(power, constant(power, _surrounding_means)))


def _surrounding_means() -> NDArray[np.float64]:
    """(rates, rates): a mean over the rates around each, which leaves out the width of a line."""
    apart = np.abs(np.subtract.outer(RATES, RATES))
    weights = np.exp(-((apart / _SURROUNDINGS_BPM) ** 2) / 2) * np.clip((apart - 4) / 6, 0.02, 1)
    return np.asarray(weights / weights.sum(axis=0))


def _groups(patches: int) -> NDArray[np.float64]:
    """(16, patches): sums a square grid of patches, or else a row of them, into 4 by 4 groups."""
    side = math.isqrt(patches)
    shape = (side, side) if side * side == patches else (1, patches)
    rows, columns = (averaging_matrix(even_bands(_GROUPS_ACROSS), each) * each / _GROUPS_ACROSS for each in shape)
    return np.kron(rows, columns).astype(np.float64)


def _interleaved(basis: NDArray[np.complex128]) -> NDArray[np.float64]:
    return np.ascontiguousarray(basis).view(np.float64)


def _basis(samples: int, rate_hz: float) -> NDArray[np.float64]:
    return _interleaved(fourier_basis(samples, rate_hz, RATES))


def _basis_of_steps(samples: int, rate_hz: float) -> NDArray[np.float64]:
    """Gives a trace's lines from its differences, which keeps its drift from leaking into them."""
    half_step = np.pi * RATES / 60 / rate_hz
    basis = fourier_basis(samples - 1, rate_hz, RATES) * np.exp(-1j * half_step) / (2j * np.sin(half_step))
    return _interleaved(basis)


def _basis_of_pulse(samples: int, rate_hz: float) -> NDArray[np.float64]:
    """The first three harmonics; then the first in each half of the window, while the rate rises and falls slowly and
    quickly, and in short overlapping parts.
    """
    harmonics = [fourier_basis(samples, rate_hz, n * RATES) * (n * RATES < 30 * rate_hz) for n in (1, 2, 3)]
    place = (np.arange(samples)[:, None] + 0.5) / samples
    halves = [harmonics[0] * 2 * np.clip(0.5 + side * 5 * (place - 0.5), 0, 1) for side in (-1, 1)]
    sweeps = [harmonics[0] * np.exp(1j * bend * (place - 0.5) ** 2) for bend in (-5, 5, -12, 12)]
    parts = [
        harmonics[0] * np.cos(np.pi * np.clip(2.5 * place - middle, -0.5, 0.5)) for middle in np.arange(1, 7) * 2.5 / 7
    ]
    return _interleaved(np.hstack(harmonics + halves + sweeps + parts))
