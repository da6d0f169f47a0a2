import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesionscope.app.formats.readers.source import Notes
from lesionscope.app.formats.readers.tables import read_energies


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "energies.csv"

    def run(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_energies(path, Notes())

    return run


@pytest.mark.parametrize(
    "text",
    [
        "wavelength_nm,energy_mJ\n780,12.5\n1064,9\n",
        "\ufeffWavelength (nm);Pulse energy (mJ)\r\n780;12,5\r\n1064;9\r\n;\r\n",
        "Energy log, day 2\n\nshot\tE [µJ]\tlambda\n1\t12500\t780\n\n2\t9e3\t1064",
        'sep=,\n"Energy (J)", "nm", note\n0.0125, 780, "a, b"\n0.009, 1064\n',
        "Wavelength Nm;Energy U J\n780;12.500,0\n1\xa0064;9 000\n",
        "wavelength,energy（microjoules）\n780,12500\n1064,9000\n",
        "wavelength,energy\nnm,uJ\n780,12500\n1064,9000\n",
        'wavelength_nm,energy_mJ\r780,"12,5"\r1064,9\r',
    ],
)
def test_tables_as_people_save_them(read, text):
    table = read(text)
    assert table.energies_mj == pytest.approx((12.5, 9))
    assert table.wavelengths_nm == (780, 1064)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("780,12.5\n775,9\n", "heading"),
        ("nm,energy\n780,12,5\n", "row 2 has more cells"),
        ('nm,energy\n"1,064",12\n', "thousands"),
        ("nm;energy\n1.064;12,5\n", "thousands"),
        ("nm,energy\n780,12\n775,\n", "row 3"),
        ("nm,energy\n780,\n775,\n", "row 2"),
        ("wavelength energy\n780 125\n", "separated"),
        ("nm,energy\n780,12\n775,0\n", "row 3"),
        ("nm,energy,energy sd\n780,12,1\n", "could be the column"),
        ("nm,energy (kJ)\n780,12\n", "unit"),
    ],
)
def test_doubtful_tables_are_refused(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("title", ["", "#TYPE System.Object\r\n", "Prüfung – 20 °C\r\n"])
def test_what_excel_notepad_and_powershell_save(read, encoding, title):
    table = read(f'{title}"nm"\t"energy (µJ)"\r\n"780"\t"12"\r\n', encoding)
    assert table == (pytest.approx((0.012,)), (780,))


@pytest.mark.parametrize(
    "name",
    [
        *("Energy:uJ", "Energy-uJ", "energy.uJ", "EnergyuJ", "Energy {µJ}", "Energy in micro-joules"),
        *("uJ energy", "Energy=uJ/pulse", "Ch1 energy behind lens <uJ>", "energy_uJ_mean", "E_uJ", "uJ"),
    ],
)
def test_a_unit_is_understood_however_it_is_joined_on(read, name):
    assert read(f"nm,{name}\n780,12\n").energies_mj == pytest.approx((0.012,))


@pytest.mark.parametrize(
    "text",
    [
        *(f"nm,Energy{unit}\n780,12" for unit in (":mV", " (a.u.)", " (%)", " (mJ/cm2)", " (?J)", " (ÂµJ)")),
        *(f"nm,Energy{unit}\n780,12" for unit in (" (1e-3 J)", " x1000 (mJ)", " (10⁻³ J)", " k J", ":pJ")),
        "Energies in uJ\nnm,energy\n780,12",
        "nm,energy,unit\n780,12,J",
    ],
)
def test_a_unit_that_is_not_understood_is_never_taken_for_millijoules(read, text):
    with pytest.raises(ValueError, match="unit"):
        read(text)


@given(
    st.lists(st.floats(0.01, 99), min_size=1, max_size=9), st.sampled_from([",.", ";,", "\t,", ";.", "\t."])
)
def test_any_energies_survive_any_locale(read, energies, marks):
    rows = [f"780{marks[0]}" + f"{value:.6f}".replace(".", marks[1]) for value in energies]
    assert read("\n".join([f"nm{marks[0]}energy", *rows])).energies_mj == pytest.approx(energies, abs=1e-6)


@given(st.text('0123456789.,;\t\n\r"-e #\0', max_size=40))
def test_any_text_gives_positive_numbers_or_a_value_error(read, text):
    try:
        table = read("nm,energy\n" + text)
    except ValueError:
        return
    assert len(table.energies_mj) == len(table.wavelengths_nm or table.energies_mj)
    assert min(table.energies_mj) > 0


def test_a_workbook_gives_energies_by_wavelength(imaged, refused, tmp_path):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for row in (["Laser check"], [], ["Wavelength (nm)", "Energy (mJ)"], [700, 2], [775, 4.0], [780, 12.125]):
        book.active.append(row)
    book.save(table := tmp_path / "energies.xlsx")
    np.save(stack := tmp_path / "stack.npy", np.ones((2, 8, 9)))
    options = ("--pixel-mm", 0.1, "--energies", table, "--wavelengths")
    assert imaged(stack, *options, "780,775")["image"][:, 0, 0] == pytest.approx((1 / 12.125, 1 / 4))
    assert "no energy for 800 nm" in refused(stack, *options, "780,800")
    table.write_bytes(table.read_bytes()[:900])
    assert "workbook" in refused(stack, *options, "780,775")
