"""Everything that reads bytes from outside. A target writes valid files and yields what reads them."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
import openpyxl
import tifffile
import tomli_w
from PIL import Image
from pydicom.uid import RLELossless
from readers import test_steering as steering
from readers.test_verasonics import workspace
from scanner import test_driver as scripts
from support import breast, files, operator, recordings
from support.instruments import FakeWorld
from support.toy_study import GRID, toy_study

from drivers import test_transcripts as transcripts
from lesionscope.app.breast.corrections import Corrections, Entry, Review
from lesionscope.app.breast.images import read_scan
from lesionscope.app.breast.measure import measure
from lesionscope.app.breast.scan import Scan
from lesionscope.app.cli.main import build_parser
from lesionscope.app.common.settings import to_tables
from lesionscope.app.control import messages
from lesionscope.app.control.plan import check_plan, load_plan
from lesionscope.app.control.rig import load_rig
from lesionscope.app.formats.readers import Hints, open_file
from lesionscope.app.pipeline import wire
from lesionscope.app.pipeline.remote.keys import load_keys, make_keys
from lesionscope.app.pipeline.remote.messages import Hello, Model, decode_from
from lesionscope.app.recording.reader import Recording
from lesionscope.app.recording.sonications import deliveries
from lesionscope.app.simulation.rig import rig_for
from lesionscope.app.study import photograph, schedule
from lesionscope.app.study.masks import read_mask
from lesionscope.app.study.store import Study
from lesionscope.drivers.roles import InstrumentError
from lesionscope.drivers.verasonics import Verasonics
from lesionscope.models.catalogue import find_model
from lesionscope.sim.emulators.bench import Bench

CHANNELS = files.record(positions_mm=files.line(8), point_mm=(0, 0, 2), samples=100).astype(np.int16)
STACK = np.random.default_rng(0).integers(1, 999, (2, 40, 48), np.uint16)
PARSER = build_parser()
TARGETS = {}
SLOW = set()  # the targets that the tests leave out


def target(*names, slow=False):
    """The function is given each name in turn, in an empty working folder, and returns the reader."""
    SLOW.update(names if slow else ())
    return lambda function: TARGETS.update({name: (function, Path(name)) for name in names})


def command(*lines):
    def run():
        for line in lines:
            args = PARSER.parse_args(line.split())
            args.run(args)

    return run


def imaging(path, options=""):
    return command(f"info {path} {options}", f"reconstruct {path} -o ../out --overwrite {options}")


@target("ipasc.hdf5")
def _(path):
    fields = {"acquisition_wavelengths": [7e-7, 8e-7], "pulse_energy": [0.01, 0.02]}
    fields |= {"measurement_spatial_poses": np.zeros((1, 6)), "frequency_domain_filter": [1e6, 9e6]}
    detector = {"frequency_response": [5e6, 3e6], "detector_orientation": [0, 0, 1]}
    data = np.stack([CHANNELS] * 2, -1)[..., None]
    files.write_ipasc(path, data, view_mm=[-1, 1, 0, 0, 0, 3], detector=detector, **fields)
    return imaging(path)


@target("verasonics-v7.mat", "verasonics-v7.3.mat")
def _(path):
    files.write_mat(path, workspace("BS100BW", gains=[(1, 1)] * 2, echo=True), path.stem.split("-")[1])
    return imaging(path)


@target("array-v7.mat", "array-v7.3.mat")
def _(path):
    param = {"fs": 40e6, "pitch": 3e-4, "fc": 5e6, "c": 1500.0, "Nelements": 8, "t0": 0.0}
    return imaging(files.write_mat(path, {"param": param, "rf": CHANNELS}, path.stem.split("-")[1]))


@target("steered-verasonics-v7.mat")
def _(path):
    return imaging(files.write_mat(path, steering.workspace()))


@target("steered-v7.mat", "steered-v7.3.mat")
def _(path):
    param = steering.PARAM | {"TXdelay": steering.DELAYS_US / 1e6, "TXangle": steering.ANGLES}
    banks = steering.RF.astype(np.int16).reshape(-1, 2, 16, 3)
    variables = {"scan": {"RF": banks, "setup": param}, "ElementNum": 32, "FrameNum": 1}
    return imaging(files.write_mat(path, variables, path.stem.split("-")[1]))


@target("companions.npz", "companions.mat")
def _(path):
    param = steering.PARAM | {"t0": 0.0, "radius": np.inf}
    angles = {"TXangle": steering.ANGLES, "nChannels": 32, "FrameNum": 1}
    records = steering.RF.astype(np.int16)
    if path.suffix == ".npz":
        np.savez_compressed(path, rf=records, TXdelay=steering.DELAYS_US / 1e6, **angles)
        return imaging(path, "--rate-mhz 40 --pitch-mm 0.3")
    runs = [{"RF": records} | param] * 2
    files.write_mat(path, {"runs": runs, "hifu": {"fc": 1e6}, "notes": ("a", "b")} | angles)
    return imaging(path, "--variable runs(2).RF")


@target("ring.hdf5", slow=True)
def _(path):
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    positions_mm = 2 * np.c_[np.cos(angles), 0 * angles, np.sin(angles)]
    data = np.stack([CHANNELS] * 2, -1)[:, :, None]
    poses = {"measurement_spatial_poses": np.outer([0, 1e-3], np.eye(6)[0])}
    files.write_ipasc(path, data, positions_mm, detector={"detector_orientation": [0, 0, 1]}, **poses)
    return imaging(path)


@target("reference.npz", slow=True)
def _(path):
    depth_mm = 0.2 * np.arange(80.0)
    light = np.where(depth_mm > 4, np.exp(-depth_mm / 2), 1e-4)[:, None]
    image = np.random.default_rng(0).rayleigh(size=(80, 90)) * light
    fields = {"z_mm": depth_mm, "x_mm": 0.2 * np.arange(90.0), "wavelengths_nm": [740, 760]}
    for each in (path, "../after.npz"):
        np.savez(each, image=[image, image], format_version=1, simulated=True, **fields)
    return command(f"segment ../after.npz --reference {path} -o ../out --overwrite")


@target("signed.npy")
def _(path):
    np.save(path, np.stack([STACK - 500.0] * 5))
    return imaging(path, "--pixel-mm 0.1 --signed envelope --axes frame,wavelength,z,x")


@target("array.npy")
def _(path):
    np.save(path, CHANNELS)
    return imaging(path, "--rate-mhz 40 --pitch-mm 0.3")


@target("result.npz")
def _(path):
    axes = {"z_mm": np.arange(40.0), "x_mm": np.arange(48.0), "wavelengths_nm": [700, 800]}
    np.savez(path, image=STACK, format_version=1, simulated=True, coherence=False, **axes)
    return imaging(path)


@target("stack.tif")
def _(path):
    tifffile.imwrite(path, STACK, compression="zlib")
    return imaging(path, "--pixel-mm 0.1")


@target("energies.csv", "energies.xlsx")
def _(path):
    np.save("../stack.npy", STACK)
    rows, book = [["Laser"], ["nm", "Energy (mJ)"], [700, 2], [800, 4.5]], openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path) if path.suffix == ".xlsx" else path.write_text(
        "\n".join(",".join(map(str, r)) for r in rows)
    )

    def read():
        with open_file("../stack.npy", Hints(pixel_mm=0.1, energies=path)) as source:
            assert np.isfinite(source.read(source.frames[0])).all()

    return read


@target("log.csv", "log-utf16.csv")
def _(path):
    np.save("../stack.npy", np.concatenate([STACK] * 2))
    rows = [
        "Meter 2",
        "Shot;Wavelength;Energy",
        ";nm;µJ",
        "----",
        "1;700;1 500,5",
        "# paused",
        "2;800;2.000,5",
    ]
    text = "\n".join([*rows, "3;700;1,4e3", "4;800;1900"])
    path.write_text(text, "utf-16" if "utf16" in path.name else "cp1252")

    def read():
        hints = Hints(pixel_mm=0.1, energies=path, axes=("frame", "z", "x"))
        with open_file("../stack.npy", hints) as source:
            assert all(np.isfinite(source.read(frame)).all() for frame in source.frames)

    return read


@target("recording")
def _(_):
    with closing(sqlite3.connect("recording.sqlite")) as database:
        database.executescript((Path(__file__).parents[1] / "recording/format1.sql").read_text("utf-8"))

    def read():
        with Recording(Path()) as recording:
            assert all(shot.samples.ndim == 2 for _, shot in recording.shots())
            list(map(recording.map, recording.summaries()))
            return recording.status_at(recording.end_s), recording.rig, deliveries(recording)

    return read


@target("replay", "report", "reconstruct")
def _(name):
    recordings.record(Path("run"), recordings.made_up_run(range(12)))
    options = {
        "replay": "--headless",
        "report": "-o ../out.csv --overwrite",
        "reconstruct": "-o ../out --overwrite",
    }
    return command(f"{name} run {options[str(name)]}")


@target("rig.toml")
def _(path):
    with Bench(FakeWorld()) as bench:  # nothing connects to it
        path.write_text(tomli_w.dumps(to_tables(rig_for(bench))))
    return lambda: check_plan(operator.plan(), load_rig(path))


@target("plan.toml")
def _(path):
    operator.plan(x_mm=1, target_depth_mm=5).save(path)
    return lambda: check_plan(load_plan(path), operator.rig())


@target("viewer.key")
def _(path):
    make_keys(Path("../keys"))[-1].rename(path)
    return lambda: load_keys(path, "viewer")


@target("study")
def _(path):
    study = toy_study(path, 1, wavelengths_nm=(720.0,))
    Image.fromarray(breast.scan()).save("../photo.jpg")
    photograph.add_photograph(study, "b0", Path("../photo.jpg"))
    photograph.save_alignment(study, "b0", photograph.Alignment(x_mm=0, z_mm=0, width_mm=9))

    def read():
        command("study status study")()
        for each in (study := Study(path)).acquisitions():
            assert each.images(averages=4).shape[1:] == each.labels().shape and each.stage_mm + 1
        photograph.load_photograph(study, "b0")

    return read


@target("mask.png")
def _(path):
    breast.save(path, np.eye(*GRID.shape, dtype=bool))
    return lambda: read_mask(path, GRID.shape)


@target("model.onnx")
def _(path):
    path.write_bytes(find_model("live", (740, 760)).read_bytes())
    np.save("../cube.npy", np.random.default_rng(0).random((2, 339, 512), np.float32))
    files.write_ipasc("../cube.hdf5", np.stack([CHANNELS] * 2, -1), acquisition_wavelengths=[740, 760])
    return command(f"segment ../cube.hdf5 --model {path} -o ../out --overwrite")


@target("breast.png", "breast.jpg", "breast.bmp", "breast.tif", "breast.dcm", "breast-rle.dcm")
def _(path):
    pixels, regions = breast.scan()[:40, :48], {"SequenceOfUltrasoundRegions": [breast.region(0.01, 0.01)]}
    if path.suffix == ".dcm":
        breast.save_dicom(path, pixels, compression=RLELossless if "rle" in path.name else None, **regions)
    else:
        breast.save(path, pixels)

    def read():
        image = read_scan(path).image
        assert (image.ndim, image.dtype) == (2, np.uint8)

    return read


@target("cases.csv")
def _(path):
    breast.save_set(folder := Path("../set"), 3).joinpath(path).rename(path)
    return lambda: (folder / path).write_bytes(path.read_bytes()) and breast.read_cases(folder)


@target("dual.dcm", "palette.dcm", "cine.dcm", "bare.dcm")
def _(path):
    pixels = breast.scan()[:40, :80]
    regions = [breast.region(0.01, 0.01 * n, box=(40 * n - 40, 40 * n - 1, 2, 39)) for n in (1, 2)]
    fields = {"PixelSpacing": [0.1, 0.1], "PixelAspectRatio": [1, 1], "Modality": "US"}
    if path.stem == "palette":
        for colour in ("Red", "Green", "Blue"):
            fields[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
            fields[f"{colour}PaletteColorLookupTableData"] = (257 * np.arange(256, dtype="<u2")).tobytes()
        breast.save_dicom(path, pixels, "PALETTE COLOR", SequenceOfUltrasoundRegions=regions[:1], **fields)
    elif path.stem == "cine":
        breast.save_dicom(path, np.stack([np.dstack([pixels] * 3)] * 2), "RGB", **fields)
    else:
        breast.save_dicom(path, pixels, SequenceOfUltrasoundRegions=regions, **fields)
    if path.stem == "bare":
        path.write_bytes(path.read_bytes()[132:])

    def read():
        scan = read_scan(path)
        assert 1e-3 < scan.shown_aspect < 1e3
        assert np.isfinite(list(measure(scan.image > 100, scan).values.values())).all()

    return read


@target("corrections")
def _(path):
    scan = Scan.plain(breast.scan()[:40, :48]).with_pixel_width(0.1, 1.5)
    mask = breast.ellipse((20, 20), (8, 9), scan.image.shape)
    entries = [Entry(name, f"{name}.png", "p1", scan) for name in ("a", "007")]
    for entry in entries:
        Corrections(path).save(entry, mask, Review.CORRECTED)

    def read():
        shutil.rmtree("../copy", ignore_errors=True)
        corrections = Corrections(shutil.copytree(path, Path("../copy")))
        corrections.reviews()
        for entry in map(corrections.recall, entries):
            assert 1e-3 < entry.scan.shown_aspect < 1e3
            corrections.mask(entry)
            corrections.save(entry, mask, Review.ACCEPTED)

    return read


@target("lesion.json")
def _(path):
    study = toy_study(Path("../study"), 1, wavelengths_nm=(720.0,))
    acquisition = study.acquisition("b0", 1)
    schedule.record_lesion(acquisition, "made", recordings.PLAN, [(1.0, 9.0)])
    (stored := next(acquisition.folder.glob("lesion*.json"))).rename(path)
    return lambda: (stored.write_bytes(path.read_bytes()), schedule.fired_at_mm(study, acquisition))


@target("zmq")
def _(_):
    shot = recordings.made_up_shot(3)
    samples = [shot, recordings.made_up_map(shot), recordings.status_at(1.0, plan=recordings.PLAN)]
    samples += [messages.Event(0, "note", "", {"a": 1}), Hello("0", None), Model(recordings.TINY, b"x")]
    samples += [wire.Request(secret="s", content=messages.Arm(recordings.PLAN))]
    for number, sample in enumerate(samples):
        Path(f"{number}.msgpack").write_bytes(wire.encode(sample))

    def read():
        for path in Path().iterdir():
            for decode in (wire.decode, *decode_from.values()):
                with suppress(*wire.UNREADABLE):
                    decode(path.read_bytes())

    return read


@target("scanner.bridge")
def _(path):
    run = (scripts.STARTED, scripts.capture(3, 0), scripts.capture(3, 1), scripts.state(4))
    path.write_bytes(b"".join((*scripts.OPENING, *run)))

    def read():
        driver = Verasonics(Verasonics.Settings(address="socket://127.0.0.1:1", timeout_s=0))
        with path.open("rb") as stream, patch("socket.create_connection") as connect:
            connect.side_effect = [Mock(recv_into=stream.readinto)]
            with patch("time.perf_counter", lambda: 1e-9 * stream.tell() - 1), suppress(InstrumentError):
                driver.open()
                driver.start(235)
                for _ in range(2):
                    capture = driver.read(1)
                    assert capture.samples.shape == (
                        driver.probe.elements // driver.apertures,
                        driver.sampling.samples,
                    )
                return driver.stop()
        raise InstrumentError("refused")

    return read


@target(*(f"{script.__name__}.transcript" for script in transcripts.SCRIPTS.args[1]))
def _(path):
    script = getattr(transcripts, path.stem)
    path.write_text(json.dumps(script()[2]))

    def read():
        port = transcripts.Wire(json.loads(path.read_text()), strict=False)
        try:
            transcripts.play(script, port)
        except (ValueError, OSError) as error:
            assert isinstance(error, InstrumentError), error
            raise
        finally:
            assert "".join(port.written).count("*TRG") <= 1

    return read
