import numpy as np
import pytest

from gpucc.ir.numbers import float_bits, float_literal
from gpucc.ir.types import BF16, F16, F32, F64


@pytest.mark.parametrize("type", [F16, BF16, F32, F64], ids=str)
def test_a_printed_float_reads_back_as_its_bits(type):
    edges = [0, 1, 1 << type.bits - 1, (1 << type.bits) - 1]
    for bits in edges + np.random.default_rng(0).integers(0, 1 << type.bits, 3000, np.uint64).tolist():
        literal = float_literal(bits, type)
        assert "." in literal or literal.startswith("0x")
        assert float_bits(literal, type) == bits


@pytest.mark.parametrize(("type", "dtype"), [(F16, np.float16), (F32, np.float32)], ids=str)
def test_decimals_round_as_numpy_does(type, dtype):
    generator = np.random.default_rng(0)
    values = generator.uniform(-2, 2, 3000) * 2.0 ** generator.integers(-160, 140, 3000)
    values = np.append(values, [65519.9, 65520.0, 2.0**-25, 2.0**-150, 1 + 2.0**-11, 1 + 3 * 2.0**-24, -0.0])
    with np.errstate(over="ignore"):
        expected = values.astype(dtype).view(f"u{type.bits // 8}")
    assert [float_bits(f"{value:.17e}", type) for value in values] == expected.tolist()
