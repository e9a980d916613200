"""The arrays of PyTorch and JAX, held against those libraries' own stable sorts."""

import os

import numpy as np
import pytest

import gpusort

# Or else JAX would take most of the GPU's memory for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

PLACES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
FLOATS = ["bfloat16", "float16", "float32"]
DTYPES = ["bool", "uint8", "int16", "int32", *FLOATS]
SHAPES = [((5_001,), None), ((3, 4_700), -1), ((40, 9), 0), ((4, 300, 3), 1)]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def values(shape, dtype):
    """With many ties, and for floats both zeros, both infinities and NaN."""
    rng = np.random.default_rng(len(shape))
    if dtype not in [*FLOATS, "float64"]:
        return rng.integers(
            0 if dtype in ("bool", "uint8") else -90, 2 if dtype == "bool" else 90, shape
        )
    numbers = rng.integers(-50, 50, shape) * 2.0 ** rng.integers(-8, 8, shape)
    odd = rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan], shape)
    return np.where(rng.random(shape) < 0.1, odd, numbers)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dtype", [*DTYPES, "int64", "float64"])
def test_pytorch_agrees(torch, place, dtype):
    for shape, axis in SHAPES:
        tensor = torch.tensor(values(shape, dtype)).to(place, getattr(torch, dtype))
        before, dim = tensor.clone(), axis or 0
        for descending in (False, True):
            # PyTorch's own descending order has NaN first. That of the negated keys has it last.
            keys = (-tensor.double() if descending else tensor.double()).cpu()
            order = keys.sort(dim=dim, stable=True).indices.to(place)
            options = {"axis": axis, "descending": descending}
            found, result = gpusort.argsort(tensor, **options), gpusort.sort(tensor, **options)
            assert (found.dtype, found.device) == (torch.int64, tensor.device)
            assert (result.dtype, result.device) == (tensor.dtype, tensor.device)
            assert torch.equal(found, order)
            expected = tensor.gather(dim, order)
            torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)
        assert torch.equal(tensor.view(torch.uint8), before.view(torch.uint8))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_jax_agrees(jax, place, dtype):
    device = jax.devices(place)[0]
    for shape, axis in SHAPES[:2]:
        array = jax.device_put(values(shape, dtype).astype(dtype), device)
        found, result = gpusort.argsort(array, axis=axis), gpusort.sort(array, axis=axis)
        assert (found.devices(), result.devices()) == ({device}, {device})
        order = np.asarray(jax.numpy.argsort(array, axis=-1, stable=True))
        assert np.array_equal(found, order)
        assert result.dtype == array.dtype
        assert result.tobytes() == np.take_along_axis(np.asarray(array), order, -1).tobytes()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("devices", ["auto", "cpu:3"])
def test_limit_is_topk_and_unique_is_unique(torch, place, dtype, devices):
    tensor = (
        torch.tensor(values((9_000,), dtype)).nan_to_num(1, 1, 1).to(place, getattr(torch, dtype))
    )
    options = {"devices": devices, "device_count": 3}
    for limit in (0, 20, 5_000):
        result = gpusort.sort(tensor, descending=True, limit=limit, **options)
        assert torch.equal(result, tensor.topk(limit).values)
    assert torch.equal(
        gpusort.sort(tensor, unique=True, **options).float(), tensor.float().unique()
    )
    assert torch.equal(gpusort.sort(tensor, by="0:desc", limit=9, **options), tensor.topk(9).values)
    rows = tensor.reshape(9, -1)
    assert torch.equal(gpusort.sort(rows, axis=1, descending=True, limit=4), rows.topk(4).values)


@pytest.mark.parametrize("place", PLACES)
def test_views_are_sorted_by_what_they_show(torch, place):
    numbers = torch.tensor(values((40, 30), "int32"), dtype=torch.float32, device=place)
    negated = torch.complex(numbers, numbers).conj().imag
    for view in (numbers.T, numbers[3:, 1::2], numbers[0].expand(4, -1), negated, numbers[:0]):
        assert torch.equal(gpusort.sort(view, axis=1), view.sort(1).values)


@pytest.mark.parametrize("place", PLACES)
def test_the_cure_for_a_tensor_that_needs_gradients_works(torch, place):
    x = torch.nn.Parameter(torch.tensor([3.0, 1.0, 2.0], device=place))
    with pytest.raises(gpusort.InputError, match="argsort"):
        gpusort.sort(x)
    x.gather(-1, gpusort.argsort(x, axis=-1))[0].backward()
    assert x.grad.tolist() == [0, 1, 0]
    assert gpusort.sort(x.detach()).tolist() == [1, 2, 3]


def test_a_tensor_that_cannot_be_read_is_told_what_can(torch):
    ones = torch.ones(3)
    for tensor in (ones.to_sparse(), ones.to("meta"), ones.to(torch.float8_e4m3fn)):
        with pytest.raises(gpusort.InputError, match="Pass a dense one"):
            gpusort.sort(tensor)
    with pytest.raises(gpusort.InputError, match="complex64"):
        gpusort.sort(ones.cfloat())


def test_a_library_that_cannot_make_a_tensor_gets_an_array():
    class Foreign:
        array = np.array([2, 1])

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    assert gpusort.sort(Foreign()).tolist() == [1, 2]


@pytest.mark.gpu
def test_a_tensor_that_its_stream_still_fills(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(2**20, device="cuda")
        torch.cuda._sleep(100_000_000)
        tensor.normal_()
        assert torch.equal(gpusort.sort(tensor), tensor.sort().values)


@pytest.mark.gpu
def test_a_result_that_is_dropped_while_a_stream_reads_it(torch):
    first, second = torch.randn(2, 2**20, device="cuda")
    result = gpusort.sort(first)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        copy = result.clone()
    del result
    gpusort.sort(second)
    torch.cuda.synchronize()
    assert torch.equal(copy, first.sort().values)
