"""The minimiser's machine code against NumPy, at sizes on both sides of each change of method."""

import numpy as np
import pytest
from scipy import sparse

from pystatmodel.fitting import factors, matrices, native

SIZES = [1, 2, 5, 24, 25, 127, 128, 129]


def symmetric(rng, n, least):
    """Three matrices whose least eigenvalue is `least`, before their axes get odd units."""
    turns = np.linalg.qr(rng.normal(size=(3, n, n)))[0]
    plain = turns * np.linspace(least, 5, n) @ turns.swapaxes(1, 2)
    units = 10.0 ** rng.integers(-9, 10, n)
    return plain, units, plain * units * units[:, None]


@pytest.mark.parametrize("cpu", ["host", "baseline"])
@pytest.mark.parametrize("n", SIZES)
def test_free_parameters_follow_held_ones(n, cpu, monkeypatch):
    monkeypatch.setenv("PYSTATMODEL_CPU", cpu)
    rng = np.random.default_rng(n)
    plain, units, batch = symmetric(rng, n, 0.1)
    free = rng.random((3, n)) < 0.7
    shifts = rng.normal(size=(3, n)) * ~free
    for given in (batch, matrices.as_batch([sparse.csc_array(matrix) for matrix in batch])):
        moves = native.follow(given, free, shifts / units) * units
        for matrix, mask, shift, move in zip(plain, free, shifts, moves, strict=True):
            expected = -np.linalg.solve(matrix[np.ix_(mask, mask)], matrix[mask] @ shift)
            np.testing.assert_allclose(move[mask], expected, atol=1e-11)
            assert not move[~mask].any()


@pytest.mark.parametrize("n", SIZES[:-1])
def test_inverse_of_a_block(n):
    rng = np.random.default_rng(n)
    plain, units, batch = symmetric(rng, n, 0.1)
    used = rng.random((3, n)) < 0.8
    for matrix, mask, root, variances, inflation in zip(
        plain, used, *native.inverse_roots(batch, used), strict=True
    ):
        expected = np.zeros((n, n))
        expected[np.ix_(mask, mask)] = np.linalg.inv(matrix[np.ix_(mask, mask)])
        np.testing.assert_allclose(root.T @ root * units * units[:, None], expected, atol=1e-11)
        np.testing.assert_allclose(variances * units**2, expected.diagonal(), atol=1e-11)
        assert inflation == pytest.approx(max(1, (expected * matrix).diagonal().max()))
    assert np.isinf(native.inverse_roots(symmetric(rng, n, -1)[2], used | True)[2]).all()


@pytest.mark.parametrize("n", SIZES)
def test_falling_axes(n):
    rng = np.random.default_rng(n)
    assert not native.falling_axes(symmetric(rng, n, 0.1)[2]).any()
    batch = symmetric(rng, n, -1)[2]
    for matrix, axis in zip(batch, native.falling_axes(batch), strict=True):
        scale = abs(matrix.diagonal()) ** -0.5
        least = np.linalg.eigvalsh(matrix * scale * scale[:, None])[0]
        # Inverse iteration, for the large ones, promises only a steep way down.
        assert axis @ matrix @ axis == pytest.approx(least, rel=1e-12 if n <= 24 else 0.2)


def test_an_interrupt_beneath_the_machine_code_is_raised(monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(factors, "solve", interrupt)
    with pytest.raises(KeyboardInterrupt):
        native.follow(np.eye(200)[None], np.ones((1, 200), dtype=bool), np.ones((1, 200)))
