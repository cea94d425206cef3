import base64
import os
import threading
from contextlib import contextmanager, suppress

import av
import pytest

from rppg_engine.engine import RunError, UsageError
from rppg_engine.nodes.video.source import Video
from support.numbered_video import encode, number_of
from support.recorded import assert_plain, captures, pictures
from support.web import self_signed, web_server

COUNT = 120
QUICK = {"preset": "ultrafast", "crf": "5", "g": "30"}


def large(path, **settings):
    """Too large for FFmpeg to hold in its buffer, so that an index at the end needs a seek."""
    return encode(path, pictures(COUNT, noise=255), options=QUICK, **settings)


def write_hls(folder, name="a", **options):
    with av.open(large(folder / "whole.ts")) as source:
        options = {"hls_time": "1", "hls_playlist_type": "vod"} | options
        with av.open(str(folder / f"{name}.m3u8"), "w", options=options) as output:
            track = output.add_stream_from_template(source.streams.video[0])
            for packet in (packet for packet in source.demux() if packet.size):
                packet.stream = track
                output.mux(packet)


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_video_on_the_web_is_read_exactly_like_its_file(tmp_path, name, ranges):
    large(tmp_path / name)
    with web_server(tmp_path, ranges) as server:
        assert_plain(captures(f"{server.url}/{name}"), count=COUNT)
        part = captures(f"{server.url}/{name}", start=2.5, end=3)
    assert [(number_of(each.value), round(30 * each.time)) for each in part] == [(n, n) for n in range(75, 90)]


@pytest.mark.parametrize("segments", ["mpegts", "fmp4"])
def test_a_finished_hls_stream_is_a_recording(tmp_path, segments):
    write_hls(tmp_path, hls_segment_type=segments)
    with web_server(tmp_path) as server:
        assert_plain(captures(f"{server.url}/a.m3u8"), count=COUNT)
        assert number_of(captures(f"{server.url}/a.m3u8", start=2.5)[0].value) == 75


def test_the_variant_with_the_most_bits_is_read(tmp_path):
    for name in ("low", "high"):
        write_hls(tmp_path, name)
    variants = "#EXT-X-STREAM-INF:BANDWIDTH=100000\nlow.m3u8\n#EXT-X-STREAM-INF:BANDWIDTH=900000\nhigh.m3u8\n"
    (tmp_path / "all.m3u8").write_text("#EXTM3U\n" + variants)
    with web_server(tmp_path) as server:
        assert_plain(captures(f"{server.url}/all.m3u8"), count=COUNT)
    assert "/high3.ts" in server.requests
    assert "/low3.ts" not in server.requests


def test_hls_that_lacks_its_last_segments_is_cut_short(tmp_path):
    write_hls(tmp_path)
    (tmp_path / "a3.ts").unlink()
    with web_server(tmp_path) as server, pytest.raises(RunError, match=r"a\.m3u8 is cut short at 3\.0 s"):
        captures(f"{server.url}/a.m3u8")


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_a_download_that_breaks_off_is_an_error(tmp_path, name):
    content = large(tmp_path / name, muxer={"movflags": "faststart"}).read_bytes()

    def half(handler):
        handler.answer(200, {"Content-Length": len(content)})
        handler.wfile.write(content[: len(content) // 2])

    with web_server(tmp_path) as server:
        server.routes[f"/{name}"] = half
        with pytest.raises(RunError, match=r"is (cut short|damaged) at [12]\.\d s"):
            captures(f"{server.url}/{name}")


SEGMENT = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.5,\n{}\n#EXT-X-ENDLIST\n"


@pytest.mark.parametrize("way", ["file:{}", "file://{}", "crypto+file:{}", "concat:{}", "subfile:{}", "cache:file:{}"])
@pytest.mark.parametrize("form", [SEGMENT, "ffconcat version 1.0\nfile '{}'\n", "redirect"])
def test_no_playlist_or_redirect_leads_to_a_local_file(tmp_path, way, form):
    (served := tmp_path / "served").mkdir()
    target = way.format(encode(tmp_path / "secret.ts", pictures(10)))
    (served / "a.m3u8").write_text(form.format(target))
    with web_server(served) as server:
        if form == "redirect":
            server.routes["/a.m3u8"] = lambda handler: handler.answer(302, {"Location": target, "Content-Length": 0})
        with pytest.raises(RunError) as raised:
            captures(f"{server.url}/a.m3u8", read := [])
    assert not read
    assert str(raised.value).startswith(server.url)


@pytest.mark.parametrize("url", ["file://{}", "concat://{}", "subfile://{}", "ftp://me:hunter2@127.0.0.1{}"])
def test_other_schemes_are_refused(tmp_path, url):
    with pytest.raises(UsageError, match=r"cannot read \w+://[^@]*: an address starts with rtsp://"):
        Video(input=url.format(encode(tmp_path / "a.ts", pictures(10)))).open()


@pytest.mark.parametrize(
    ("url", "cause"), [("http://", "names no host"), ("rtsp://127.0.0.1:x/a", "port is malformed")]
)
def test_a_malformed_address_is_named(url, cause):
    with pytest.raises(UsageError, match=cause):
        Video(input=url).open()


def test_what_a_server_does_wrong_is_named_without_the_password(tmp_path):
    def guarded(handler):
        if handler.headers.get("Authorization") != "Basic " + base64.b64encode(b"me:p@ss").decode():
            return handler.answer(401, {"WWW-Authenticate": 'Basic realm="a"', "Content-Length": 0})
        return handler.answer(302, {"Location": "/a.mp4", "Content-Length": 0})

    encode(tmp_path / "a.mp4", pictures(), muxer={"movflags": "faststart"})
    (tmp_path / "page.html").write_text("<p>No video</p>" * 99)
    with web_server(tmp_path) as server:
        server.routes["/guarded"] = guarded
        assert_plain(captures(server.url.replace("//", "//me:p@ss@") + "/guarded"))
        for login, path, cause in [
            ("me:hunter2@", "guarded", "password was refused"),
            ("", "guarded", "asks for a user name"),
            ("me:hunter2@", "missing.m3u8", "no stream at that path"),
            ("", "page.html", "not a video"),
        ]:
            with pytest.raises(RunError, match=f"^{server.url}/{path}: .*{cause}") as raised:
                captures(server.url.replace("//", f"//{login}") + f"/{path}")
            assert raised.value.__context__ is None


def test_https_is_verified(tmp_path, monkeypatch):
    certificate = self_signed(tmp_path)
    encode(tmp_path / "a.mkv", pictures())
    with web_server(tmp_path, certificate=certificate) as server:
        with pytest.raises(RunError, match=r"certificate is not trusted \(self.signed.*verify_tls"):
            captures(f"{server.url}/a.mkv")
        assert_plain(captures(f"{server.url}/a.mkv", verify_tls=False))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        assert_plain(captures(f"{server.url}/a.mkv"))


@contextmanager
def on_stdin(content):
    def send():
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
            pipe.write(content)

    reading, writing = os.pipe()
    earlier = os.dup(0)
    os.dup2(reading, 0)
    os.close(reading)
    threading.Thread(target=send, daemon=True).start()
    try:
        yield
    finally:
        os.dup2(earlier, 0)
        os.close(earlier)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("a.ts", ""),
        ("a.mkv", ""),
        ("a.h264", ""),
        ("a.mp4", "+write_colr"),
        ("a.mp4", "faststart"),
        ("a.mp4", "empty_moov+frag_keyframe"),
    ],
)
def test_stdin_is_read_exactly_like_a_file(tmp_path, name, flags):
    content = large(tmp_path / name, muxer={"movflags": flags}).read_bytes()
    with on_stdin(content):
        assert_plain(captures("-"), count=COUNT)
    with on_stdin(content):
        assert number_of(captures("-", start=2.5)[0].value) == 75


def test_what_is_wrong_on_stdin_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("rppg_engine.nodes.video.containers._PLAYLISTS", ())
    monkeypatch.chdir(tmp_path)
    whole = large(tmp_path / "secret.mp4", muxer={"movflags": "faststart"}).read_bytes()
    for content, cause in [
        (b"", "stdin is empty"),
        (b"no video\n" * 500, "stdin is not a video"),
        (b"ffconcat version 1.0\nfile secret.mp4\n", "stdin is not a video"),
        (SEGMENT.format(f"file:{tmp_path}/secret.mp4").encode(), "stdin is not a video"),
        (whole[: len(whole) // 2], r"stdin is (cut short|damaged) at [12]\.\d s"),
    ]:
        with on_stdin(content), pytest.raises(RunError, match=cause):
            captures("-")
