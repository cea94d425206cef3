"""The rePPG networks ("rePPG: Relighting Photoplethysmography Signal to Video", 2026, section 3 and table 1).

Pictures are (frames, 3, side, side) in 0 to 1 and pass one at a time: no layer mixes frames. A pulse is (frames,),
blood volume up, and 1 stands for a fall of `PULSE_UNIT` in the skin's green.
"""

import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rppg_engine.engine import RunError, UsageError

WIDTHS = (16, 32, 64, 155)
PULSE_CHANNELS = 27
REDUCTION = 2 ** len(WIDTHS)
PULSE_UNIT = 0.01
FORMAT_VERSION = 1
_LARGEST_SIDE = 1024


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    """A residual block (He et al. 2016) that halves the picture. Its output is linear, so no channel can die."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_convolution(inputs, outputs, stride=2), nn.ReLU(), _convolution(outputs, outputs))
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), _convolution(inputs, outputs, size=1))

    def forward(self, features: Tensor) -> Tensor:
        active = torch.relu(features)
        result: Tensor = self.body(active) + self.shortcut(active)
        return result


class Encoder(nn.Module):
    """The hourglass's way down: pictures to pulse features and appearance features."""

    def __init__(self) -> None:
        super().__init__()
        blocks = (BasicBlock(*widths) for widths in pairwise(WIDTHS))
        self.layers = nn.Sequential(_convolution(3, WIDTHS[0], size=5, stride=2), *blocks)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        # In log colour ratios a pulse looks alike on every skin tone, and shading drops out of two channels.
        red, green, blue = torch.log(pictures.clamp(min=0) + 0.03).unbind(1)
        opponent = torch.stack([green / 2, 4 * (red - green), 4 * (blue - green)], dim=-1).permute(0, 3, 1, 2)
        features = self.layers(opponent)
        return features[:, :PULSE_CHANNELS], features[:, PULSE_CHANNELS:]


class Decoder(nn.Module):
    """The hourglass's way up: both kinds of features to pictures."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise((*reversed(WIDTHS), WIDTHS[0])):
            layers += [_convolution(inputs, outputs), nn.SiLU(), nn.Upsample(scale_factor=2, mode="bilinear")]
        # The last convolution comes before the last enlargement, where it costs a quarter.
        layers.insert(-1, nn.Conv2d(WIDTHS[0], 3, 3, padding=1))
        self.layers = nn.Sequential(*layers)

    def forward(self, pulse_features: Tensor, appearance: Tensor) -> Tensor:
        features = torch.cat([pulse_features, appearance], dim=1).contiguous(memory_format=torch.channels_last)
        return torch.sigmoid(self.layers(features))


class PPGNet(nn.Sequential):
    """Pulse features to one sample a frame, through a latent vector of 10."""

    def __init__(self) -> None:
        convolutions = (
            layer
            for widths in pairwise((PULSE_CHANNELS, 32, 32, 16))
            for layer in (nn.Conv2d(*widths, 3, padding=1), nn.SiLU())
        )
        latent = nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(16 * 4 * 4, 10)
        head = nn.Linear(10, 256), nn.SiLU(), nn.Linear(256, 128), nn.SiLU(), nn.Linear(128, 1), nn.Flatten(0)
        super().__init__(*convolutions, *latent, *head)

    def forward(self, features: Tensor) -> Tensor:
        # Features vary by about 1 between people and by a hundredth of that with the pulse.
        samples: Tensor = super().forward(features) / PULSE_UNIT  # type: ignore[no-untyped-call]
        return samples


class ReconNet(nn.Sequential):
    """One sample a frame to pulse features of `cells` by `cells`."""

    def __init__(self, cells: int) -> None:
        super().__init__(
            nn.Unflatten(0, (-1, 1)),
            nn.Linear(1, 16 * cells * cells),
            nn.Unflatten(1, (16, cells, cells)),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(32, PULSE_CHANNELS, 3, padding=1),
        )


class RePPG(nn.Module):
    """The four networks, for aligned faces `side` pixels wide."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        self.encoder = Encoder()
        self.decoder = Decoder()
        self.ppg_net = PPGNet()
        self.recon_net = ReconNet(side // REDUCTION)

    def draw(self, appearance: Tensor, pulse: Tensor) -> Tensor:
        """Pictures of this appearance with this pulse."""
        pictures: Tensor = self.decoder(self.recon_net(pulse), appearance)
        return pictures

    def pulse_of_one(self, pictures: Tensor) -> Tensor:
        """What a pulse of 1 adds to these pictures. A pulse is so small that any other adds a multiple of it."""
        _, appearance = self.encoder(pictures)
        half = torch.full((len(pictures),), 0.5, device=pictures.device)
        return self.draw(appearance, half) - self.draw(appearance, -half)

    def save(self, path: Path) -> None:
        arrays = {name: value.cpu().numpy() for name, value in self.state_dict().items()}
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, side=self.side, **arrays)

    @classmethod
    def load(cls, path: Path) -> "RePPG":
        try:
            with np.load(path, allow_pickle=False) as file:
                arrays = dict(file)
            if (version := int(arrays.pop("format_version"))) != FORMAT_VERSION:
                raise RunError(f"{path}: weights of format {version}; this version reads format {FORMAT_VERSION}")
            if not REDUCTION <= (side := int(arrays.pop("side"))) <= _LARGEST_SIDE:
                raise ValueError(side)
            if not all(np.isfinite(value).all() for value in arrays.values()):
                raise RunError(f"{path}: some weights are not finite numbers; train again")
            model = cls(side)
            model.load_state_dict({name: torch.from_numpy(value) for name, value in arrays.items()})
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}") from None
        except (EOFError, KeyError, RuntimeError, TypeError, ValueError, zipfile.BadZipFile):
            raise RunError(f"{path}: not weights from `rppg-engine train relight`") from None
        return model.eval()


def torch_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise RunError("device is cuda, but torch finds no CUDA device")
    # TensorFloat-32 keeps three digits, and a pulse lives in the fourth.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device(name)
