"""The driver against scripted bytes, written out here from docs/reference/scanner.md."""

import socket
import struct
import threading
from contextlib import ExitStack, closing, suppress

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesionscope.drivers import bridge_wire as wire
from lesionscope.drivers.roles import InstrumentError, Scanner
from lesionscope.drivers.verasonics import Verasonics

TINY = (
    b'{"identity":"tiny","probe":{"elements":4,"pitch_mm":0.3,"band_mhz":[4,7]},'
    b'"sampling":{"rate_mhz":62.5,"samples":3},"echo_sampling":{"rate_mhz":20,"samples":2},"apertures":2}'
)
START, STOP, STATUS = 2, 3, 4


def message(kind, payload, serial, version=2):
    return b"LSVB" + struct.pack("<HHII", version, kind, serial, len(payload)) + payload + b"DONE"


def state(serial, delay_ns=None):
    return message(130, struct.pack("<II", delay_ns is not None, delay_ns or 0), serial)


def capture(serial, count, tag=0):
    return message(131, struct.pack("<IIHH6h", count, tag, count % 2, 0, *range(6)), serial)


OPENING = [message(129, TINY, 1), state(2)]
STARTED = state(3, 235_000)


@pytest.fixture
def scripted(monkeypatch):
    """A driver whose peer answers each request with the next reply, and the requests that it heard."""
    monkeypatch.setattr("lesionscope.drivers.verasonics.KEEP_ALIVE_S", 1000)  # they would shift the serials
    with ExitStack() as stack:

        def connect(*replies, timeout_s=10):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            heard, script = [], list(replies)

            def serve():
                with listener.accept()[0] as link, link.makefile("rb") as stream, suppress(OSError):
                    while request := stream.read(16):
                        heard.append(request)
                        if not script:
                            return
                        link.sendall(script.pop(0))

            thread = threading.Thread(target=serve, daemon=True)
            thread.start()
            stack.callback(thread.join, 10)
            address = f"127.0.0.1:{listener.getsockname()[1]}"
            settings = Verasonics.Settings(address=address, timeout_s=timeout_s, start_timeout_s=timeout_s)
            return stack.enter_context(closing(Verasonics(settings))), heard

        yield connect


def started(scripted, after_start, *replies, **options):
    driver, _ = scripted(*OPENING, STARTED + after_start, *replies, **options)
    driver.open()
    driver.start(235)
    return driver


def test_transcript(scripted):
    with_echo = bytes.fromhex(
        "4c535642 0200 8300 03000000 28000000  07000000 409c0000 0100 0100"
        "0100 0200 0300 ffff feff 0080  0a00 0b00 0c00 0d00 0e00 0f00 1000 ff7f  444f4e45"
    )
    driver, heard = scripted(
        *OPENING, STARTED + with_echo, state(4, 235_000), state(5), state(6, 0), state(7)
    )
    assert driver.open() == "tiny"
    assert isinstance(driver, Scanner)
    driver.start(235.04)
    driver.poll()
    shot = driver.read(10)
    driver.stop()
    driver.start(None)
    driver.close()
    assert (shot.count, shot.time_s, shot.aperture) == (7, 1.0, 1)
    assert shot.samples.tolist() == [[1, 2, 3], [-1, -2, -32768]]
    assert shot.echo.tolist() == [[10, 11], [12, 13], [14, 15], [16, 32767]]
    assert [request.hex(" ", 4) for request in heard] == [
        "4c535642 02000100 01000000 00000000",
        "4c535642 02000300 02000000 00000000",
        "4c535642 02000200 03000000 f8950300",
        "4c535642 02000400 04000000 00000000",
        "4c535642 02000300 05000000 00000000",
        "4c535642 02000200 06000000 00000000",
        "4c535642 02000300 07000000 00000000",
    ]


def test_with_one_aperture_a_shot_is_a_whole_frame(scripted):
    whole, second = (message(131, struct.pack("<IIHH12h", n, 0, n, 0, *range(12)), 3) for n in (0, 1))
    description = message(129, TINY.replace(b'"apertures":2', b'"apertures":1'), 1)
    driver, _ = scripted(description, state(2), STARTED + whole + second)
    driver.open()
    driver.start(235)
    assert driver.apertures == 1
    assert driver.read(10).samples.tolist() == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11]]
    with pytest.raises(InstrumentError, match="does not fit"):
        driver.read(10)


def test_reading_sends_keep_alives(scripted, monkeypatch):
    driver, heard = scripted(*OPENING, STARTED, capture(3, 0))
    driver.open()
    driver.start(235)
    monkeypatch.setattr("lesionscope.drivers.verasonics.KEEP_ALIVE_S", 0.5)
    assert driver.read(10).count == 0
    assert heard[3].hex(" ", 4) == "4c535642 02000500 04000000 00000000"


def test_time_runs_on_through_a_wrap(scripted):
    driver = started(scripted, capture(3, 0, 2**32 - 500) + capture(3, 1, 1500))
    first, second = driver.read(10), driver.read(10)
    assert second.time_s - first.time_s == pytest.approx(0.05)


def test_nothing_of_an_earlier_start_is_returned(scripted):
    late = capture(3, 2) + message(132, b"old news", 3)
    driver = started(
        scripted, capture(3, 0), capture(3, 1) + state(4, 235_000), state(5, 0) + late + capture(5, 0)
    )
    driver.poll()
    driver.start(None)
    assert driver.read(10).count == 0
    assert driver.read(0) is None


def test_a_late_answer_is_not_taken_for_the_next(scripted):
    driver = started(scripted, b"", b"", state(4) + state(5, 235_000), timeout_s=0.5)
    with pytest.raises(InstrumentError, match="did not answer STATUS"):
        driver.poll()
    with pytest.raises(InstrumentError, match="still running"):
        driver.stop()


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (state(3, 200_000), "reads 200 us, not 235"),
        (state(3), "not running"),
        (message(132, b"no licence \xff", 3), "no licence"),
        (b"", "did not answer START"),
    ],
)
def test_an_unconfirmed_start_is_followed_by_a_stop(scripted, answer, complaint):
    driver, heard = scripted(*OPENING, answer, capture(3, 0) + state(4), state(5), timeout_s=0.5)
    driver.open()
    with pytest.raises(InstrumentError, match=complaint):
        driver.start(235)
    driver.poll()
    assert [request[6] for request in heard[2:]] == [START, STOP, STATUS]
    assert driver.read(0) is None


@pytest.mark.parametrize(
    ("greeting", "complaint"),
    [
        (message(129, TINY, 1, version=1), "version 1 and this driver version 2"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "garbage: b'HTTP"),
        (b"LSVB" + struct.pack("<HHII", 2, 131, 1, 2**32 - 1), "4294967295 bytes"),
        (message(129, b"{", 1), "unusable description"),
        (message(129, TINY.replace(b":4,", b":5,"), 1), "divide evenly"),
        (message(129, TINY.replace(b'ures":2', b'ures":0'), 1), "apertures"),
        (message(129, TINY.replace(b":3}", b":9999999}"), 1), "samples"),
        (message(129, TINY.replace(b"0.3", b"null"), 1), "pitch_mm"),
    ],
)
def test_a_stranger_is_refused(scripted, greeting, complaint):
    driver, _ = scripted(greeting)
    with pytest.raises(InstrumentError, match=complaint):
        driver.open()


@pytest.mark.parametrize(
    ("damaged", "complaint"),
    [
        (capture(3, 0)[:30] + b"xx" + capture(3, 0)[30:], "garbled"),
        (b"LSV noise, LL, and more of it", "garbage"),
        (message(131, bytes(26), 3), "does not fit"),
        (message(132, b"no flashlamp", 3), "scanner stopped: no flashlamp"),
    ],
)
def test_stop_is_confirmed_after_damage(scripted, damaged, complaint):
    driver = started(scripted, damaged, state(4))
    with pytest.raises(InstrumentError, match=complaint):
        driver.read(10)
    driver.stop()


def test_a_message_that_stalls_half_way_keeps_its_place(scripted):
    driver = started(scripted, capture(3, 0)[:25], capture(3, 0)[25:] + state(4), timeout_s=0.5)
    with pytest.raises(InstrumentError, match="mid-message"):
        driver.read(10)
    driver.stop()


def test_unread_captures_are_bounded(scripted):
    driver = started(scripted, b"", b"".join(capture(3, n) for n in range(65)))
    with pytest.raises(InstrumentError, match="not being read"):
        driver.poll()


@pytest.mark.parametrize("delay_us", [0, 99.9, 500.1, -235, float("nan"), float("inf")])
def test_an_impossible_delay_is_refused_before_any_io(delay_us):
    with pytest.raises(ValueError, match="100 to 500"):
        Verasonics(Verasonics.Settings(address="127.0.0.1:1")).start(delay_us)


@pytest.mark.parametrize(
    "address", ["COM3", "host", "host:port", "host:70000", "http://host:80", ":80", "[:80"]
)
def test_a_bad_address_is_refused_with_the_rig_file(address):
    with pytest.raises(msgspec.ValidationError, match="socket://HOST:PORT"):
        msgspec.convert({"address": address}, Verasonics.Settings)


def test_a_missing_bridge_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        driver = Verasonics(Verasonics.Settings(address=f"socket://127.0.0.1:{reserved.getsockname()[1]}"))
        with pytest.raises(InstrumentError, match="is lesionscope_scanner running"):
            driver.open()
    with pytest.raises(InstrumentError, match="not connected"):
        driver.read(0)
    driver.close()


def parse(stream, chunk):
    parser, found = wire.ReplyParser(), []
    while stream:
        space = parser.space()
        assert 0 < len(space) < 9_000_000
        size = min(chunk, len(space), len(stream))
        space[:size], stream = stream[:size], stream[size:]
        try:
            if whole := parser.advance(size):
                found.append((whole.kind, whole.serial, bytes(whole.payload)))
        except InstrumentError:
            found.append(None)
    return found


@given(st.lists(st.tuples(st.just(132), st.integers(0, 2**32 - 1), st.binary())), st.integers(1, 50))
def test_framing_does_not_depend_on_how_bytes_arrive(messages, chunk):
    assert parse(b"".join(message(kind, text, serial) for kind, serial, text in messages), chunk) == messages


@given(st.text("LSVx\0", min_size=1).map(str.encode), st.integers(1, 50))
def test_noise_raises_once_and_the_next_message_is_found(noise, chunk):
    assert parse(noise + state(9), chunk) == [None, (130, 9, bytes(8))]
