import pytest
from files.damage import SAMPLES, is_read


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.filterwarnings("ignore:invalid .*escape sequence", "ignore:Reading `.npy`")
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, name):
    assert is_read(tmp_path, name, None)
    outcomes = [is_read(tmp_path, name, seed) for seed in range(40)]
    assert not all(outcomes)
