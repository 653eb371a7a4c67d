import pytest
from compositions import asimov_miss


@pytest.mark.parametrize("seed", range(12))
def test_a_random_composition_fits_its_asimov_data_to_the_truth(seed):
    assert asimov_miss(seed) < 1e-3
