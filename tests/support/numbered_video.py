"""Small videos whose frames tell their own number, and whose colours and top left corner are known."""

from fractions import Fraction

import av
import numpy as np

from rppg_engine.nodes.video.sampling import to_rgb

SKIN = (200, 140, 110)
BITS = 8


def picture(number, width=128, height=96, noise=0):
    """The number in binary along the top, lowest bit first, over a skin tone. Noise makes the packets large."""
    rgb = np.full((height, width, 3), SKIN, np.uint8)
    bits = (number >> (np.arange(width) * BITS // width)) & 1
    rgb[: height // 4] = 255 * bits[:, None]
    if noise:
        rgb[-height // 4 :] = np.random.default_rng(number).integers(0, noise, (height // 4, width, 3))
    return rgb


def number_of(frame):
    rgb = to_rgb(frame)
    height, width, _ = rgb.shape
    cells = rgb[height // 8, (2 * np.arange(BITS) + 1) * width // (2 * BITS), 1]
    return int((cells > 127) @ (1 << np.arange(BITS)))


def colour_of(frame):
    rgb = to_rgb(frame)
    return rgb[rgb.shape[0] // 2, rgb.shape[1] // 2].astype(int)


def encode(path, pictures, codec="libx264", pixels="yuv420p", *, fps=30, start=0, audio=0, rotation=None, **settings):
    """`audio` is the seconds of a tone in a first track. Settings: options, muxer, colorspace, color_range."""
    pictures = list(pictures)
    with av.open(f"file:{path}", "w", options=settings.get("muxer", {})) as output:
        sound = output.add_stream("aac", 16_000, layout="mono") if audio else None
        stream = output.add_stream(codec, fps, settings.get("options", {}))
        stream.height, stream.width, _ = pictures[0].shape
        stream.pix_fmt, stream.thread_count = pixels, 1
        matrix, levels = settings.get("colorspace"), settings.get("color_range")
        if matrix:
            stream.codec_context.colorspace = {"ITU709": 1, "BT2020": 9}[matrix]
        if levels:
            stream.codec_context.color_range = {"MPEG": 1, "JPEG": 2}[levels]
        if rotation:
            stream.set_display_rotation(**rotation)
        if sound:
            tone = np.sin(np.arange(round(audio * 16_000), dtype=np.float32) / 5)[None] / 2
            samples = av.AudioFrame.from_ndarray(tone, "fltp", "mono")
            samples.sample_rate, samples.pts = 16_000, 0
            output.mux(sound.encode(samples) + sound.encode(None))
        for index, rgb in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            frame = frame.reformat(format=pixels, dst_colorspace=matrix, dst_color_range=levels, threads=1)
            frame.pts, frame.time_base = index + start * fps, Fraction(1, fps)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path
