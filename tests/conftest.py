import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.compiler import BACK_ENDS  # noqa: E402
from tests.support.devices import Device  # noqa: E402
from tests.support.interpreter import Interpreter  # noqa: E402

INTERPRETER = "interpreter", 0
OPTIMISED = [(target, 3) for target in BACK_ENDS]
# Unoptimised code keeps its calls and generic pointers; the other versions lack something that the usual ones have.
VARIANTS = [("sm_75", 0), ("gfx1100", 0), ("vulkan1.1", 0), ("vulkan1.3", 3), ("opencl1.2", 3)]


def device_fixture(params):
    @pytest.fixture(params=params, ids=lambda param: "{}-O{}".format(*param))
    def fixture(request, tmp_path):
        return Interpreter() if request.param == INTERPRETER else Device(*request.param, tmp_path)

    return fixture


back_end = device_fixture(OPTIMISED)  # one of each
device = device_fixture([*OPTIMISED, INTERPRETER])
any_device = device_fixture([*OPTIMISED, *VARIANTS, INTERPRETER])
