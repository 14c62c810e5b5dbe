import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat, savemat

from dbnav.errors import DbnavError
from dbnav.media import htk
from dbnav.media.arrays import read_array
from dbnav.media.matlab import read_matrices
from dbnav.media.probe import probe

VALUES = np.random.default_rng(0).normal(3, 5, (20, 4))


@pytest.mark.parametrize("order", "><")
@pytest.mark.parametrize("checksum", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
def test_htk_storage_forms(tmp_path, compressed, checksum, order):
    kind = 0o106 + 0o2000 * compressed + 0o10000 * checksum
    if compressed:  # by the formulae of the HTK Book
        high, low = VALUES.max(axis=0), VALUES.min(axis=0)
        scale, offset = 2 * 32767 / (high - low), (high + low) * 32767 / (high - low)
        data = struct.pack(f"{order}iihh8f", 24, 100_000, 8, kind, *scale, *offset)
        data += np.round(scale * VALUES - offset).astype(f"{order}i2").tobytes()
    else:
        data = struct.pack(f"{order}iihh80f", 20, 100_000, 16, kind, *VALUES.ravel())
    running = 0
    for (word,) in struct.iter_unpack(f"{order}H", data[12:]):  # the recurrence of HTK's HParm
        running = (running * 65536 + word) % 36897
    data += struct.pack(f"{order}H", running) * checksum
    (path := tmp_path / "features.any").write_bytes(data)
    file = htk.read_htk(path)
    assert (probe(path).kind, file.kind, file.period_s) == ("htk", htk.MFCC | htk.ENERGY, pytest.approx(0.01))
    np.testing.assert_allclose(file.values, VALUES, atol=3e-4 if compressed else 1e-6)
    if checksum:
        path.write_bytes(data[:70] + bytes([data[70] ^ 1]) + data[71:])
        with pytest.raises(DbnavError, match="checksum does not match"):
            htk.read_htk(path)


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [(0, bytes(4), "waveform"), (10, bytes(4), "integer codes"), (9, struct.pack(">f", np.inf), "frame 0 is infinite")],
)
def test_htk_files_without_usable_features(tmp_path, kind, body, message):
    (path := tmp_path / "a.htk").write_bytes(struct.pack(">iihh", 1, 625, 4, kind) + body)
    with pytest.raises(DbnavError, match=message):
        htk.read_htk(path)


def test_truncated_htk(tmp_path):
    htk.write_htk(path := tmp_path / "a.mfc", htk.HtkFile(VALUES, 0.01, htk.USER))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(DbnavError, match="truncated: it has 100 of 332 bytes"):
        htk.read_htk(path)


@given(st.integers(-1, 6), st.integers(-1, 2), st.integers(-1, 12), st.integers(0, 65535), st.binary(max_size=40))
def test_any_htk_header_is_read_or_refused(tmp_path, frames, period, size, kind, body):
    (path := tmp_path / "a.htk").write_bytes(struct.pack(">iihH", frames, period, size, kind) + body)
    try:
        assert htk.read_htk(path).values.ndim == 2
    except DbnavError as error:
        assert str(path) in str(error)


def test_matlab_crops_are_in_column_order(tmp_path):
    crops = np.random.default_rng(0).integers(0, 255, (3, 6, 8), np.uint8)
    columns = np.stack([crop.ravel(order="F") for crop in crops], axis=1)
    savemat(tmp_path / "a.mat", {"vid": columns, "siz": [6.0, 8.0, 3.0]})
    np.testing.assert_array_equal(read_array(tmp_path / "a.mat")[0], crops)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f4", "f8"])
def test_matlab_matrices_among_other_variables(tmp_path, dtype, compressed):
    wanted = {"a": np.array([[7]], dtype), "a_long_name": np.arange(3003).reshape(7, 11, 39).astype(dtype)}
    others = {"text": "abc", "record": {"a": 1}, "complex": 1j, "empty": []}
    savemat(tmp_path / "a.mat", others | wanted, do_compression=compressed)
    found = read_matrices(tmp_path / "a.mat", [*wanted, "text", "record", "complex"])
    np.testing.assert_equal(found, wanted)


def test_avletters_crops_agree_with_scipy(corpora):
    path = corpora / "avletters/Lips/A1_Anya-lips.mat"
    np.testing.assert_array_equal(read_matrices(path, ["vid"])["vid"], loadmat(path)["vid"], strict=True)


def test_an_unknown_type_in_a_matlab_file_does_not_crash(tmp_path):
    savemat(path := tmp_path / "a.mat", {"vid": VALUES, "siz": [4, 5]})
    path.write_bytes(path.read_bytes().replace(struct.pack("II", 9, 640), struct.pack("II", 9999, 640)))
    with pytest.raises(DbnavError, match="damaged"):
        read_array(path)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"mfcc": VALUES}, r"no array is named 'values'; the file has \['mfcc'\]"),
        ({"values": VALUES.T, "times": np.arange(20)}, "one number for each of the 4 rows"),
        ({"values": VALUES, "times": np.zeros(20)}, "must rise"),
        ({"values": np.array([[1], [np.inf]])}, "frame 1 is infinite"),
        ({"values": np.array(["a"])}, "expected numbers"),
        ({"values": np.array([{}])}, "holds Python objects"),
        ({"values": VALUES, "frame_shape": [3, 2]}, "'frame_shape' does not fit"),
    ],
)
def test_bad_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DbnavError, match=message):
        read_array(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.mat"])
@pytest.mark.parametrize("kept", [0.01, 0.1, 0.6])
def test_truncated_arrays(tmp_path, name, kept):
    np.savez(tmp_path / "a.npz", values=VALUES)
    np.save(tmp_path / "a.npy", VALUES)
    savemat(tmp_path / "a.mat", {"siz": [4, 5], "vid": VALUES}, do_compression=True)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(kept * len(data))])
    with pytest.raises(DbnavError, match="truncated"):
        read_array(tmp_path / name)
